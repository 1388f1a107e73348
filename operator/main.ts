#!/usr/bin/env node
import { hostname } from 'node:os';
import { isSea } from 'node:sea';
import { Command, Option } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { DEFAULT_NAMESPACE, STATIC_SEED_VARIABLE, SYSTEM_NAMESPACE } from './api/names.ts';
import { printable } from './api/values/text.ts';
import { addCommands } from './cli/commands.ts';
import { cidrs, clusterName, flag, list, port, positive, whole } from './cli/parsers.ts';
import type { ControllerSettings } from './controller/context.ts';
import { DEFAULT_TIMINGS, timingProblem } from './core/l2/timings.ts';
import type { HealthAddress } from './lib/health.ts';
import { createLogger, type Logger, messageOf } from './lib/log.ts';
import type { BerthOperator, OperatorSettings } from './kube/operator.ts';

/** The chart gives an agent this long to end. */
const SHUTDOWN_MS = 5000;

interface CommonFlags {
  kubeconfig?: string;
  namespace: string;
  healthHost?: string;
  healthPort?: number;
  logLevel: string;
}

type AgentFlags = CommonFlags &
  typeof DEFAULT_TIMINGS & {
    nodeName: string;
    cniResults: string;
    stateDir?: string;
    startedFile?: string;
    proxy: boolean;
    ciliumNamespace: string;
    static?: string;
  };

const program = new Command('berth').description(manifest.description).version(manifest.version).showHelpAfterError();
addCommands(program, manifest.version);

function daemon(name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .option('--kubeconfig <file>', 'default: KUBECONFIG, then ~/.kube/config, then the service account')
    .addOption(
      new Option('-n, --namespace <name>', 'the namespace that Berth is installed in')
        .env('POD_NAMESPACE')
        .default(DEFAULT_NAMESPACE),
    )
    .option('--health-port <port>', 'serve /healthz, /readyz and /metrics on this port', port)
    .option('--health-host <address>', 'the address for that port (default: all)')
    .addOption(
      new Option('--log-level <level>', 'how much to log').choices(['debug', 'info', 'warn', 'error']).default('info'),
    );
}

type Daemon = Pick<BerthOperator, 'start' | 'shutDown'>;

/** Until `create` has returned, a signal ends the process at once. */
async function run<T extends Daemon>(
  name: string,
  flags: CommonFlags,
  create: (settings: OperatorSettings, log: Logger) => T | Promise<T>,
): Promise<T> {
  if (flags.kubeconfig) process.env.KUBECONFIG = flags.kubeconfig;
  const log = createLogger(name, flags.logLevel);
  const health: HealthAddress | undefined = flags.healthPort
    ? { host: flags.healthHost, port: flags.healthPort }
    : undefined;
  let operator: T | undefined = undefined;
  const stop = (signal: string): void => {
    log.info('stopping', { signal });
    setTimeout(() => process.exit(0), SHUTDOWN_MS).unref();
    void Promise.resolve(operator?.shutDown()).then(() => process.exit(0));
  };
  process.once('SIGTERM', stop).once('SIGINT', stop);
  operator = await create({ namespace: flags.namespace, health }, log);
  await operator.start();
  log.info('started', { version: manifest.version });
  return operator;
}

daemon('controller', 'run the controller, which hands out addresses and ports and chooses their nodes')
  .option('--serve-unclassed <boolean>', 'serve Services that have no loadBalancerClass', flag, true)
  .option('--other-classes <names>', 'also serve Services of these loadBalancerClasses', list)
  .option('--serve-tencent-clb <boolean>', 'serve game servers whose networkType is TencentCloud-CLB', flag, true)
  .option(
    '--election-namespace <name>',
    "the namespace of the leader election's Lease; agents must have no rights there",
    'kube-system',
  )
  .option('--election-seconds <n>', 'how long to wait for a silent leader before another takes over', positive, 15)
  .option(
    '--cluster-name <name>',
    "marks this cluster's records in NetBox or a provisioner (default: the UID of kube-system)",
    clusterName,
  )
  .option('--pod-ranges <cidrs>', "for egress: the pods' CIDRs, besides the Nodes' podCIDRs", cidrs)
  .option(
    '--rebalance-seconds <n>',
    'how long a node must be healthy before addresses move to it to even out the load; 0 turns that off',
    whole,
    300,
  )
  .option('--audit-seconds <n>', 'how often to compare NetBox or a provisioner with the cluster', positive, 60)
  .action(async (flags: CommonFlags & ControllerSettings) => {
    const { Controller } = await import('./controller/controller.ts');
    await run('controller', flags, (settings, log) => new Controller({ ...flags, ...settings }, log));
  });

const timing = (name: string, description: string, value: number): Option =>
  new Option(`--${name} <n>`, description).argParser(positive).default(value);

daemon('agent', 'run the agent, which puts addresses on this node, announces them and filters their traffic')
  .addOption(new Option('--node-name <name>', "this node's name").env('NODE_NAME').default(hostname(), 'the host name'))
  .option(
    '--state-dir <path>',
    'where the agent keeps its state across restarts (default: /run/berth, or /run/berth-static)',
  )
  .option('--cni-results <path>', "the container runtime's records of the pods' addresses", '/var/lib/cni/results')
  .option(
    '--started-file <path>',
    'take the node over from an agent that runs there, and create this file once that one may go',
  )
  .option('--proxy <boolean>', 'whether berth-proxy runs on this node', flag, true)
  .option('--cilium-namespace <name>', "where to read Cilium's settings, if the node runs it", SYSTEM_NAMESPACE)
  .option('--static <file>', 'serve the LoadBalancerClaims in this file, with no API server')
  .addOption(
    timing(
      'probe-ms',
      'how often a standby checks that the node with an address still answers',
      DEFAULT_TIMINGS.probeMs,
    ),
  )
  .addOption(timing('retry-ms', 'how often it checks again once an answer is missing', DEFAULT_TIMINGS.retryMs))
  .addOption(
    timing(
      'failover-ms',
      'how long a node may be silent before its addresses move, unless their pool sets failoverAfter',
      DEFAULT_TIMINGS.failoverMs,
    ),
  )
  .addOption(
    timing(
      'yield-ms',
      'if two nodes have one address: how long the one with the higher MAC keeps it',
      DEFAULT_TIMINGS.yieldMs,
    ),
  )
  .addOption(timing('insist-ms', 'the same for the one with the lower MAC', DEFAULT_TIMINGS.insistMs))
  .addOption(
    timing(
      'lifetime-seconds',
      'how long addresses stay on the node after its agent has stopped',
      DEFAULT_TIMINGS.lifetimeSeconds,
    ),
  )
  .action(async (flags: AgentFlags) => {
    const problem = timingProblem(flags);
    if (problem) throw new Error(problem);
    // One for each netlink socket and each file, so that a renewal never waits for a thread. Node.js reads this at its first use.
    process.env.UV_THREADPOOL_SIZE = '16';
    const { static: file, stateDir = file ? '/run/berth-static' : '/run/berth' } = flags;
    if (file) {
      const { StaticAgent } = await import('./agent/static-agent.ts');
      const own = { file, seed: process.env[STATIC_SEED_VARIABLE], stateDir, timings: flags };
      await run('agent', flags, (settings, log) => new StaticAgent({ ...settings, ...own }, log));
      return;
    }
    const { assembleNode } = await import('./agent/assemble-node.ts');
    const { ClusterAgent } = await import('./agent/cluster-agent.ts');
    const own = {
      nodeName: flags.nodeName,
      cniResults: flags.cniResults,
      ciliumNamespace: flags.ciliumNamespace,
      lacksProxy: !flags.proxy,
      stateDir,
      timings: flags,
    };
    const { Succession } = await import('./agent/succession/succession.ts');
    let succession: InstanceType<typeof Succession> | undefined;
    const agent = await run('agent', flags, async (common, log) => {
      const settings = { ...common, ...own, isTakingOver: () => !!succession?.isTakingOver };
      if (flags.startedFile) succession = new Succession(settings, flags.startedFile, log);
      await succession?.awaitTurn();
      return new ClusterAgent(settings, assembleNode, log);
    });
    await succession?.supervise(agent);
  });

program
  .command('clean-node')
  .description("remove a stopped agent's addresses, rules and files from this node; berth uninstall runs it everywhere")
  .option('--state-dir <path>', "the agent's folder", '/run/berth')
  .action(async ({ stateDir }: { stateDir: string }) => {
    const { cleanNode } = await import('./agent/clean-node.ts');
    await cleanNode(stateDir);
  });

program.hook('preSubcommand', (_, command) => {
  if (isSea() && ['agent', 'clean-node'].includes(command.name()))
    throw new Error(`the single executable cannot run ${command.name()}; use the image or the npm package`);
});

// A reader such as `head` may leave early.
process.stdout.on('error', () => undefined);
async function main(): Promise<void> {
  // A daemon would only carry it in memory.
  if (!['agent', 'controller'].includes(process.argv[2] ?? '')) {
    const { default: addCompletion } = await import('@bomb.sh/tab/commander');
    addCompletion(program, { completionCommandName: 'completion' });
  }
  await program.parseAsync();
}

main().catch((error: unknown) => {
  console.error(`berth: ${printable(messageOf(error))}`);
  process.exit(1);
});
