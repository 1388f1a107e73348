/** `berth doctor --live`: tests a temporary Service in each forwarding mode, and then moves its address. */
import { networkInterfaces } from 'node:os';
import { usesL2 } from '../../../api/bgp.ts';
import type { VipBinding } from '../../../api/binding.ts';
import type { LoadBalancerClaim } from '../../../api/claim.ts';
import { findCondition } from '../../../api/conditions.ts';
import { Kinds } from '../../../api/kinds.ts';
import { type Address, bindingName, parseAddresses } from '../../../api/values/address.ts';
import { someOf, tidy } from '../../../api/values/text.ts';
import { isNear } from '../../../core/placement/links.ts';
import { hasStatus } from '../../../kube/client.ts';
import { messageOf } from '../../../lib/log.ts';
import type { Connection } from '../../connection.ts';
import { requestMove } from '../../maintenance/move.ts';
import type { Check } from '../../output.ts';
import { fixFor } from '../../remedies.ts';
import type { NodeInfo } from '../../snapshot.ts';
import { judge, type Mode, type TrialOutcome } from './causes.ts';
import { survey } from './survey.ts';
import { Trial, type TrialSettings } from './trial.ts';

const MODES: Mode[] = ['KubeProxy', 'NAT', 'Direct'];
/**
 * How long a client may take to follow a move. An ARP or neighbour cache entry in use lasts longer than this, so a
 * client that follows in time has accepted the announcement.
 */
const FOLLOW_MS = 10_000;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

export type LiveSettings = Omit<TrialSettings, 'signal'>;

interface LiveContext {
  connection: Connection;
  trial: Trial;
  members: NodeInfo[];
  /** The nodes with a ready pod. */
  servers: string[];
}

/** Returns a check that says why the claim is not served in this mode, or undefined if it is served. */
function refusalOf(name: string, claim: LoadBalancerClaim | undefined, mode: Mode): Check | undefined {
  const { conditions, forwarding } = claim?.status ?? {};
  const failed = ['Allocated', 'Ready']
    .map((type) => findCondition(conditions, type))
    .find((each) => each?.status === 'False');
  if (failed) {
    const { reason, message } = failed;
    return {
      name,
      level: reason === 'DirectUnavailable' ? 'warning' : 'problem',
      reason,
      message,
      fix: fixFor(reason),
    };
  }
  if (!forwarding) return { name, level: 'problem', message: 'no controller has served the Service in time' };
  return forwarding.mode === mode
    ? undefined
    : { name, level: 'warning', message: `it is not in use, as ${forwarding.reason}` };
}

const addressesOf = (claim: LoadBalancerClaim | undefined): Address[] =>
  parseAddresses(claim?.status?.addresses?.map(({ address }) => address) ?? []);

const bindingOf = ({ connection }: LiveContext, address: Address): Promise<VipBinding | undefined> =>
  connection.get(Kinds.binding, { name: bindingName(address) });

const ownAddresses = (): Address[] =>
  parseAddresses(Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address)));

async function tryMode(context: LiveContext, mode: Mode, addresses: Address[]): Promise<TrialOutcome> {
  const { trial, servers } = context;
  const hosts = addresses.map(({ text }) => text);
  await trial.startClients(mode, servers, hosts);
  const [unanswered, ...surveys] = await Promise.all([
    trial.awaitClients(mode),
    ...hosts.map((host) => survey(trial, mode, host, servers, trial.settings.patienceMs)),
  ]);
  const bindings = await Promise.all(addresses.map((address) => bindingOf(context, address)));
  const entries = bindings.flatMap((binding) =>
    binding && usesL2(binding.spec) ? (binding.status?.node ?? []) : servers,
  );
  const links = context.members.flatMap((node) => node.links);
  const neighbours = ownAddresses().filter((own) => isNear(links, own));
  const roundabout = addresses.filter(
    (vip) => !isNear(links, vip) && neighbours.some(({ family }) => family === vip.family),
  );
  return { mode, unanswered, surveys, entries: tidy(entries), roundabout: roundabout.map(({ text }) => text) };
}

/**
 * Whether this command runs on a node or in a pod. Such a client is served by its own node, whichever node holds the
 * address, so it cannot observe a move.
 */
function runsInCluster(members: NodeInfo[]): boolean {
  const own = new Set(ownAddresses().map(({ text }) => text));
  const isNode = members.some(({ addresses }) => addresses.some(({ text }) => own.has(text)));
  return isNode || !!process.env.KUBERNETES_SERVICE_HOST;
}

/**
 * Moves the address to a standby, and checks that this machine follows. With NAT and `externalTrafficPolicy: Local`,
 * the pod that answers shows which node the client's packets enter by.
 */
async function tryMove(context: LiveContext, address: Address, isReached: boolean): Promise<Check> {
  const { connection, trial, servers, members } = context;
  const name = 'Live: move';
  const { spec } = (await bindingOf(context, address)) ?? {};
  const [from = '', to] = spec?.nodes ?? [];
  if (!spec || !usesL2(spec))
    return { name, level: 'skipped', message: `${address.text} is routed, and has no holder` };
  if (!to || !servers.includes(to)) return { name, level: 'skipped', message: `${address.text} has no standby` };
  const { patienceMs, signal } = trial.settings;
  const entersBy = async (node: string, ms: number): Promise<boolean> =>
    (await survey(trial, 'move', address.text, [node], ms)).unreached.length === 0;
  const canTell = isReached && !runsInCluster(members) && (await entersBy(from, patienceMs));
  const failure = await requestMove(connection, { address, node: to, timeoutMs: patienceMs }, signal).catch(messageOf);
  signal.throwIfAborted();
  if (failure) return { name, level: 'problem', message: failure };
  const moved = `${address.text} moved from ${from} to ${to}`;
  if (!canTell) return { name, level: 'ok', message: `${moved}; this machine cannot tell whether clients follow` };
  if (await entersBy(to, FOLLOW_MS)) return { name, level: 'ok', message: `${moved}, and this machine followed` };
  return {
    name,
    level: 'problem',
    message: `${moved}, but this machine or its router ignores the announcements, and would not follow a failover`,
    fix: 'let the router and the switches accept gratuitous ARP and unsolicited neighbour advertisements from the nodes',
  };
}

async function tryAll(connection: Connection, trial: Trial, members: NodeInfo[]): Promise<Check[]> {
  await trial.create();
  const { ready: servers, others } = await trial.awaitServers();
  const pods: Check = others[0]
    ? { name: 'Live: pods', level: 'problem', message: 'not every node could start one', details: others }
    : { name: 'Live: pods', level: 'ok', message: `one runs on each of ${servers.length} nodes` };
  if (servers.length === 0) return [pods];
  const context = { connection, trial, members, servers };

  const first = await trial.use('KubeProxy', 'KubeProxy');
  const unserved = refusalOf('Live: address', first, 'KubeProxy');
  if (unserved) return [pods, unserved];
  const addresses = addressesOf(first);

  const results: (Check | TrialOutcome)[] = [];
  for (const mode of MODES) {
    const claim = mode === 'KubeProxy' ? first : await trial.use(mode, mode);
    const refusal = refusalOf(`Live: ${mode}`, claim, mode);
    results.push(refusal ?? (await tryMode(context, mode, addresses)));
  }
  const outcomes = results.filter((result) => 'mode' in result);
  const unrouted = tidy(
    outcomes.flatMap(({ surveys }) => surveys.flatMap(({ host, hasNoRoute }) => (hasNoRoute ? host : []))),
  );
  for (const outcome of outcomes) outcome.surveys = outcome.surveys.filter(({ hasNoRoute }) => !hasNoRoute);
  const nat = outcomes.find(({ mode }) => mode === 'NAT');
  const given = `the Service ${trial.name} got ${addresses.map(({ text }) => text).join(' and ')}`;
  const checks: Check[] = [
    pods,
    unrouted[0]
      ? {
          name: 'Live: address',
          level: 'warning',
          message: `${given}; this machine has no route to ${someOf(unrouted)}`,
        }
      : { name: 'Live: address', level: 'ok', message: given },
    ...results.map((result) => ('mode' in result ? judge(result, { servers, members, nat }) : result)),
  ];

  await trial.use('NAT', 'move');
  for (const address of addresses) {
    const isReached = !!nat?.surveys.some(({ host, unreached }) => host === address.text && unreached.length === 0);
    checks.push(await tryMove(context, address, isReached));
  }
  return checks;
}

/** Runs the live checks, and removes the objects that they created, even after a failure or an interruption. */
export async function liveChecks(
  connection: Connection,
  members: NodeInfo[],
  settings: LiveSettings,
): Promise<Check[]> {
  const agents = await connection.get(Kinds.daemonSet, { namespace: connection.berthNamespace, name: 'berth-agent' });
  connection.require(Kinds.daemonSet, Kinds.node, Kinds.lease, Kinds.binding);
  const nodes = members.filter(({ agent }) => agent === 'live').map(({ name }) => name);
  if (!agents || nodes.length === 0)
    return [
      { name: 'Live', level: 'problem', message: 'no agent of the DaemonSet berth-agent runs, so nothing was tried' },
    ];

  const stopping = new AbortController();
  const interrupt = (): void => stopping.abort(new Error('interrupted; the Service and its pods are removed'));
  const trial = new Trial(connection.client, agents, nodes, { ...settings, signal: stopping.signal });
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    return await tryAll(connection, trial, members);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const fix = `it needs to create Jobs, Services and pods on the host's network in ${settings.namespace}, and to patch VipBindings`;
    return [{ name: 'Live', level: 'problem', message: messageOf(error), fix }];
  } finally {
    stopping.abort();
    await trial.remove();
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}
