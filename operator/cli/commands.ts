/** Defines the user-facing commands. Each imports its code on demand, so the controller and the agent never load it. */
import { Argument, type Command, Option } from 'commander';
import { DEFAULT_NAMESPACE } from '../api/names.ts';
import type { Connection, ConnectionFlags } from './connection.ts';
import type { Origin } from './import/import.ts';
import type { MaintenanceFlags } from './maintenance/plan.ts';
import type { RenumberFlags } from './maintenance/renumber.ts';
import type { ManifestFlags } from './manifest.ts';
import type { Format } from './output.ts';
import { asn, client, list, portWithProtocol, seconds } from './parsers.ts';
import type { TraceFlags } from './trace/question.ts';
import type { UninstallFlags } from './uninstall/uninstall.ts';

type Flags = ConnectionFlags & { output?: Format; isWide?: boolean; allNamespaces?: boolean };

/** Default timeout for each step of `doctor --live`. In a large cluster, kube-proxy takes seconds to apply a change. */
const LIVE_SECONDS = 20;
const CAPTURE_SECONDS = 30;

/** Connects and runs a command. A command that returns false has printed a problem, and exits with code 1. */
async function connected(flags: Flags, command: (connection: Connection) => Promise<boolean | void>): Promise<void> {
  const { Connection } = await import('./connection.ts');
  if ((await Connection.use(flags, command)) === false) process.exitCode = 1;
}

export function addCommands(program: Command, version: string): void {
  const command = (name: string, description: string): Command =>
    program
      .command(name)
      .description(description)
      .option('--kubeconfig <file>', 'default: KUBECONFIG, then ~/.kube/config')
      .option('--context <name>', "default: the kubeconfig's current one")
      .option('-n, --namespace <name>', "default: the context's")
      .option('--as <user>', 'the user to act as')
      .option('--as-group <group>', 'a group to act as; it can be repeated', (group, all?: string[]) => [
        ...(all ?? []),
        group,
      ])
      .addOption(
        new Option('--berth-namespace <name>', 'where Berth is installed')
          .env('BERTH_NAMESPACE')
          .default(DEFAULT_NAMESPACE),
      )
      .addOption(
        new Option('-o, --output <format>', 'JSON or YAML for scripts, or more columns').choices([
          'json',
          'yaml',
          'wide',
        ]),
      )
      .hook('preAction', (self) => {
        if (self.getOptionValue('output') === 'wide')
          self.setOptionValue('output', undefined).setOptionValue('isWide', true);
      });

  command('status', 'show pools, addresses, agents, and whatever is not Ready')
    .option('-A, --all-namespaces', "show every namespace's addresses and claims")
    .option('-w, --watch', 'show it again whenever it changes')
    .action(async (flags: Flags & { watch?: boolean }) => {
      const { status, watchStatus } = await import('./status/status.ts');
      await connected(flags, (connection) => {
        const namespace = flags.allNamespaces ? undefined : connection.namespace;
        return (flags.watch ? watchStatus : status)(connection, {
          namespace,
          format: flags.output,
          isWide: flags.isWide,
        });
      });
    });

  command('explain', 'show how a Service, pod, node or address is served, or where that fails and how to fix it')
    .argument('<target...>', 'svc/NAME, pod/NAME, gs/NAME, gateway/NAME, lbc/NAME, node/NAME or an address')
    .action(async (words: string[], flags: Flags) => {
      const [{ explain, EXPLAINED }, { readTarget }] = await Promise.all([
        import('./explain/explain.ts'),
        import('./target.ts'),
      ]);
      const target = readTarget(words, EXPLAINED);
      await connected(flags, (connection) => explain(connection, target, flags.output));
    });

  command('top', "show each Service's traffic as it flows, or that of each pod and node of one")
    .argument('[target...]', 'svc/NAME, pod/NAME, gateway/NAME, lbc/NAME or set/NAME')
    .option('-A, --all-namespaces', "show every namespace's Services")
    .option('--once', 'measure for one interval, print, and end')
    .addOption(
      new Option('--interval <duration>', 'the time that each figure covers').argParser(seconds).default(2, '2s'),
    )
    .action(async (words: string[], flags: Flags & { once?: boolean; interval: number }) => {
      const [{ top }, { readNamed, WITH_CLAIM }] = await Promise.all([import('./top/top.ts'), import('./target.ts')]);
      const target = words.length > 0 ? readNamed(words, [...WITH_CLAIM, 'set']) : undefined;
      await connected(flags, (connection) => {
        const namespace = flags.allNamespaces ? undefined : connection.namespace;
        return top(connection, {
          target,
          namespace,
          everyMs: flags.interval * 1000,
          once: flags.once,
          format: flags.output,
        });
      });
    });

  command('trace', "show the way that a client's packet takes, or the rule that drops it")
    .argument('<target...>', 'svc/NAME, pod/NAME, gateway/NAME or lbc/NAME')
    .requiredOption('--from <client>', "the client's address, with its port if you know that", client)
    .option(
      '--port <port>',
      'the port that it connects to, like 443 or 53/UDP (default: the first TCP port)',
      portWithProtocol,
    )
    .option('--live', "show the client's packets as they really arrive")
    .option('--timeout <duration>', `with --live: how long to listen (default: ${CAPTURE_SECONDS}s)`, seconds)
    .action(async (words: string[], flags: Flags & TraceFlags & { live?: boolean; timeout?: number }) => {
      if (flags.timeout && !flags.live) throw new Error('--timeout needs --live');
      const [{ runTrace }, { readNamed, WITH_CLAIM }] = await Promise.all([
        import('./trace/trace.ts'),
        import('./target.ts'),
      ]);
      const [target, liveSeconds] = [
        readNamed(words, WITH_CLAIM),
        flags.live ? (flags.timeout ?? CAPTURE_SECONDS) : undefined,
      ];
      await connected(flags, (connection) => runTrace(connection, target, { ...flags, liveSeconds }));
    });

  command('doctor', 'check Berth and the cluster for problems')
    .option('--live', "also test real traffic, with a temporary Service in Berth's namespace or that of -n")
    .option('--pool <name>', 'with --live: the pool to try (default: the one that a Service would get)')
    .option('--timeout <duration>', `with --live: how long to wait for each step (default: ${LIVE_SECONDS}s)`, seconds)
    .action(async (flags: Flags & { live?: boolean; pool?: string; timeout?: number }) => {
      const { live, pool, timeout, namespace = flags.berthNamespace } = flags;
      if (!live && (pool ?? timeout)) throw new Error('--pool and --timeout need --live');
      const settings = live ? { namespace, pool, patienceMs: (timeout ?? LIVE_SECONDS) * 1000 } : undefined;
      const { doctor } = await import('./doctor/doctor.ts');
      await connected(flags, (connection) => doctor(connection, flags.output, settings));
    });

  command('move', 'move an address to another node, with no pause in its traffic')
    .argument('<target>', 'an address, or svc/NAME, pod/NAME, gateway/NAME or lbc/NAME for all of its addresses')
    .argument('<node>', 'the node to move it to')
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for the new holder').argParser(seconds).default(30, '30s'),
    )
    .action(async (word: string, node: string, flags: Flags & { timeout: number }) => {
      const [{ move }, { readTarget, WITH_CLAIM }] = await Promise.all([
        import('./maintenance/move.ts'),
        import('./target.ts'),
      ]);
      const target = readTarget([word], WITH_CLAIM);
      await connected(flags, (connection) =>
        move(connection, target, { node, timeoutMs: flags.timeout * 1000, format: flags.output }),
      );
    });

  const maintenance = (name: string, description: string, waitsFor: string, timeout: string): Command =>
    command(name, description)
      .option('-y, --yes', 'do not ask first')
      .option('--dry-run', 'only show the plan')
      .addOption(
        new Option('--timeout <duration>', `how long to wait for ${waitsFor}`)
          .argParser(seconds)
          .default(seconds(timeout), timeout),
      );

  for (const [name, description] of [
    ['drain', "move a node's addresses and withdraw its routes, so that it can reboot"],
    ['undrain', 'let a drained node hold addresses and send routes again'],
  ] as const) {
    maintenance(name, description, 'the node', '2m')
      .argument('<node>', "the Node's name")
      .action(async (node: string, flags: Flags & MaintenanceFlags) => {
        const commands = await import('./maintenance/drain.ts');
        await connected(flags, (connection) => commands[name](connection, node, flags));
      });
  }

  maintenance(
    'rebalance',
    'spread the addresses evenly over the nodes, with the fewest moves',
    'each move',
    '30s',
  ).action(async (flags: Flags & MaintenanceFlags) => {
    const { rebalance } = await import('./maintenance/rebalance.ts');
    await connected(flags, (connection) => rebalance(connection, flags));
  });

  maintenance('renumber', 'give Services addresses of another pool, in every namespace', 'each Service', '30s')
    .option('--from <pool>', 'the pool that they leave')
    .addOption(
      new Option('--stranded', 'in place of --from: the Services whose address is no longer in any pool').conflicts(
        'from',
      ),
    )
    .requiredOption('--to <pool>', 'the pool that they go to')
    .action(async (flags: Flags & RenumberFlags & { stranded?: boolean }) => {
      if (flags.from === undefined && !flags.stranded) throw new Error('pass --from POOL or --stranded');
      if (flags.namespace) throw new Error('renumber covers every namespace; leave out --namespace');
      const { renumber } = await import('./maintenance/renumber.ts');
      await connected(flags, (connection) => renumber(connection, flags));
    });

  maintenance('adopt', 'take Services over from MetalLB or kube-vip, with their addresses', 'each step', '30s')
    .argument('<target...>', "svc/NAME, namespace/NAME, or pool/NAME for a pool of the other load balancer's")
    .option('--undo', 'hand them back')
    .action(async (words: string[], flags: Flags & MaintenanceFlags & { undo?: boolean }) => {
      const [{ adopt }, { readNamed, ADOPTABLE }] = await Promise.all([
        import('./adopt/adopt.ts'),
        import('./target.ts'),
      ]);
      const target = readNamed(words, ADOPTABLE);
      await connected(flags, (connection) => adopt(connection, target, flags));
    });

  maintenance('uninstall', 'remove Berth, and all that it has put on nodes and objects', 'each step', '5m')
    .option('--keep-status', "leave each Service's address in its status, for the next load balancer")
    .option('--image <image>', "Berth's image, which cleans the nodes (default: the agents')")
    .action(async (flags: Flags & UninstallFlags) => {
      const { uninstall } = await import('./uninstall/uninstall.ts');
      await connected(flags, (connection) => uninstall(connection, flags));
    });

  command('import', "translate another load balancer's configuration, and print it; nothing is changed")
    .addArgument(new Argument('<from>', 'the load balancer').choices(['metallb', 'kube-vip', 'cilium']))
    .argument(
      '[files...]',
      'YAML or JSON, a folder, or - for standard input (default: read every namespace of the cluster)',
    )
    .option('-f, --filename <files...>', 'the same, as kubectl spells it')
    .action(async (origin: Origin, files: string[], flags: Flags & { filename?: string[] }) => {
      const { importPools } = await import('./import/import.ts');
      await importPools(origin, [...files, ...(flags.filename ?? [])], flags);
    });

  command('apply-crds', "install this version's CRDs, or upgrade to them").action(async (flags: Flags) => {
    const { applyCrds } = await import('./apply-crds.ts');
    await connected(flags, applyCrds);
  });

  program
    .command('manifest')
    .description('print a manifest')
    .command('control-plane')
    .description("print a static pod that gives the API servers one address, for kubeadm's controlPlaneEndpoint")
    .requiredOption('--address <addresses>', 'the shared address, or one each for IPv4 and IPv6', list)
    .requiredOption('--peers <addresses>', "the control-plane nodes' own addresses, on the same network", list)
    .option('--ports <ports>', "each a port or port:targetPort; the first is the API server's", list, ['6443'])
    .option('--source-ranges <cidrs>', 'the admitted clients, nodes and pods included (default: all)', list)
    .option('--bgp-peers <addresses>', 'announce the address to these routers by BGP, in place of layer 2', list)
    .option('--asn <number>', "the routers' AS number", asn)
    .option('--local-asn <number>', "the nodes' AS number", asn)
    .option('--folder <path>', "where the node keeps the pod's settings (default: /etc/berth)")
    .option('--image <image>', "Berth's image", `berth:${version}`)
    .action(async (flags: ManifestFlags) => {
      const { controlPlaneManifest } = await import('./manifest.ts');
      process.stdout.write(controlPlaneManifest(flags));
    });
}
