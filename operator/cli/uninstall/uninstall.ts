/** `berth uninstall`: removes Berth, and what it has put on nodes and on other objects. */
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { AGENT_DAEMON_SET, Label } from '../../api/names.ts';
import { someOf } from '../../api/values/text.ts';
import type { Connection } from '../connection.ts';
import { readInstallation } from '../installation.ts';
import { type MaintenanceFlags, runPlan, type PlanStep } from '../maintenance/plan.ts';
import { awaitNone, cleanNodes, type CleanerImage, stopPods } from './nodes.ts';
import { foundObjects, namedObjects } from './objects.ts';
import { eraseTraces } from './traces.ts';

export interface UninstallFlags extends MaintenanceFlags {
  image?: string;
  keepStatus?: boolean;
}

/** The agents close their sessions within a second or two. */
const SESSIONS_SECONDS = 10;

async function imageOf(connection: Connection, given: string | undefined): Promise<CleanerImage> {
  const namespace = connection.berthNamespace;
  const pod = (await connection.client.get(Kinds.daemonSet, { namespace, name: AGENT_DAEMON_SET }))?.spec.template.spec;
  const { image = '', imagePullPolicy } = pod?.containers[0] ?? {};
  if (!given && !pod)
    throw new Error(
      `Berth is not installed in namespace ${namespace}; pass --berth-namespace, or --image to remove what an earlier installation has left`,
    );
  return { image: given ?? image, imagePullPolicy, imagePullSecrets: pod?.imagePullSecrets };
}

async function lossesIn(connection: Connection): Promise<PlanStep[]> {
  const users = new Map<string, string[]>();
  for (const { metadata, status } of await connection.list(Kinds.claim))
    for (const { address } of status?.addresses ?? [])
      (users.get(address) ?? users.set(address, []).get(address)!).push(keyOf(metadata));
  return [...users].map(([address, claims]) => ({ address, change: 'stops answering', endsConnectionsOf: claims }));
}

async function notesOn(connection: Connection, unreachable: string[]): Promise<string[]> {
  const pools = await connection.list(Kinds.pool);
  const outside = pools.filter(({ spec }) => spec.netbox ?? spec.provisioner).map(({ metadata }) => metadata.name);
  const adopted = await connection.list(Kinds.service, { labelSelector: `${Label.adopt} in (true, both)` });
  const staticPods = await connection.list(Kinds.pod, { labelSelector: Label.static });
  const notes: [unknown[], string][] = [
    [pools, 'The pools, BgpPeers and claims are deleted. To save them: kubectl get berth -A -o yaml'],
    [
      outside,
      `The addresses of pool ${someOf(outside)} stay reserved at their source, unless you delete their Services first.`,
    ],
    [adopted, `To hand ${someOf(adopted.map(({ metadata }) => keyOf(metadata)))} back, run berth adopt --undo first.`],
    [staticPods, "The control plane's static pods and their address stay."],
    [unreachable, `Berth's rules stay on ${someOf(unreachable)}, which is not Ready, until it reboots.`],
  ];
  return notes.flatMap(([subjects, note]) => (subjects.length > 0 ? note : []));
}

/** Routers would keep the routes of a BIRD that merely stops. */
async function closeSessions(connection: Connection, nodes: string[]): Promise<void> {
  for (const { metadata } of await connection.list(Kinds.bgpPeer))
    await connection.client.deleteNamed(Kinds.bgpPeer, metadata);
  const speaking = async (): Promise<string[]> =>
    (await connection.list(Kinds.berthNode)).flatMap(({ metadata: { name }, status }) =>
      status?.sessions?.length && nodes.includes(name) ? name : [],
    );
  await awaitNone(speaking, SESSIONS_SECONDS);
}

export async function uninstall(connection: Connection, flags: UninstallFlags): Promise<boolean> {
  const { client, berthNamespace: namespace } = connection;
  const [image, { electionNamespace }] = [await imageOf(connection, flags.image), await readInstallation(connection)];
  const [nodes, unreachable]: [string[], string[]] = [[], []];
  for (const { metadata, status } of await connection.list(Kinds.node, { labelSelector: 'kubernetes.io/os=linux' })) {
    const isReady = status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
    (isReady ? nodes : unreachable).push(metadata.name);
  }
  const [steps, notes] = [await lossesIn(connection), await notesOn(connection, unreachable)];
  connection.require(Kinds.claim, Kinds.pool, Kinds.node, Kinds.service, Kinds.pod);

  async function carryOut(tell: (progress: string) => void): Promise<string> {
    tell("stopping Berth's pods");
    await stopPods(connection, ['controller'], nodes, flags.timeout);
    await closeSessions(connection, nodes);
    await stopPods(connection, ['agent', 'proxy', 'bgp'], nodes, flags.timeout);
    tell(`cleaning ${nodes.length} nodes`);
    await cleanNodes(connection, nodes, image, flags.timeout);
    tell("removing Berth's labels, annotations and objects");
    await eraseTraces(connection, !!flags.keepStatus);
    const objects = [...(await foundObjects(connection)), ...namedObjects(namespace, electionNamespace)];
    connection.require(...Object.values(Kinds));
    for (const [kind, name] of objects) await client.deleteNamed(kind, name);
    return `Berth is removed. Its namespace stays, in case it holds objects of yours: kubectl delete namespace ${namespace}`;
  }
  return runPlan({ steps, staying: [], notes, carryOut }, flags);
}
