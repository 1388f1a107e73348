/** `berth import`: prints VipPools and BgpPeers for another load balancer's configuration, and changes nothing. */
import { type Kind, Kinds } from '../../api/kinds.ts';
import { API_VERSION } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';
import { poolSpecSchema } from '../../api/schema/pool.ts';
import { parseHostname, printable, quote } from '../../api/values/text.ts';
import { readPeer } from '../../core/bgp/peer.ts';
import { ClusterNetwork } from '../../core/ipam/network.ts';
import { Pools } from '../../core/pools/pools.ts';
import { Connection, type ConnectionFlags } from '../connection.ts';
import { type Format, print, toYaml } from '../output.ts';
import { cilium } from './cilium.ts';
import { kubeVip } from './kube-vip.ts';
import { accountFor } from './leftovers.ts';
import { metallb } from './metallb.ts';
import type { InputObject } from './source.ts';
import { readCluster, readPath } from './sources.ts';
import type { Translation } from './translation.ts';

const IMPORTERS = { metallb, 'kube-vip': kubeVip, cilium };

const KEEPS_KUBE_PROXY =
  'each pool has serviceForwarding: KubeProxy, so packets reach the pods as they do today; remove that later, and connections outlive a node';

export type Origin = keyof typeof IMPORTERS;

/** Returns a note for each pool that the API server or the controller would reject. */
function invalidPoolNotes(pools: Translation['pools']): string[] {
  const resources = pools.map(({ name, spec }): VipPool => ({
    metadata: { name, uid: '', resourceVersion: '', creationTimestamp: '' },
    spec,
  }));
  return new Pools(resources, new ClusterNetwork([])).all.flatMap(({ name, spec, fault }) => {
    const issue = poolSpecSchema.safeParse(spec).error?.issues[0];
    const message = fault?.message ?? (issue && `${issue.path.join('.')}: ${issue.message}`);
    return message ? `pool ${name} must be corrected before it works: ${message}` : [];
  });
}

function invalidPeerNotes({ name, spec }: Translation['peers'][number]): string[] {
  const peer = readPeer(spec);
  return Array.isArray(peer) ? [`BgpPeer ${name} must be corrected before it works: ${peer[0]}`] : [];
}

const duplicateNameNotes = (items: { name: string }[]): string[] =>
  items.flatMap(({ name }, index) =>
    items.findIndex((other) => other.name === name) < index
      ? `a second one is named ${quote(name)}; rename it before it works`
      : [],
  );

const invalidNameNotes = ({ name }: { name: string }): string[] =>
  parseHostname(name) === name || /^\d+(\.\d+)*$/.test(name)
    ? []
    : [`${quote(name)} must be renamed before it works: use lower-case letters, digits, - and .`];

const resourceOf =
  ({ kind }: Kind) =>
  ({ name, spec }: { name: string; spec: object }): object => ({
    apiVersion: API_VERSION,
    kind,
    metadata: { name },
    spec,
  });

export function translateSources(origin: Origin, sources: InputObject[]): Translation {
  const { prepare, translate } = IMPORTERS[origin];
  const { pools, peers, notes } = translate(prepare?.(sources) ?? sources);
  for (const source of sources) accountFor(source, origin);
  return {
    pools: pools.map(({ name, spec }) => ({ name, spec: { ...spec, serviceForwarding: 'KubeProxy' } })),
    peers,
    notes: [...new Set([...sources.flatMap((source) => source.notes), ...notes])],
  };
}

export async function importPools(
  origin: Origin,
  files: string[],
  flags: ConnectionFlags & { output?: Format },
): Promise<void> {
  const { queries, expects } = IMPORTERS[origin];
  const sources =
    files.length > 0
      ? files.flatMap(readPath)
      : await Connection.use(flags, (connection) => readCluster(connection, queries, flags.namespace));
  const { pools, peers, notes } = translateSources(origin, sources);
  for (const note of [
    ...notes,
    ...(pools.length > 0 ? [KEEPS_KUBE_PROXY] : []),
    ...[...pools, ...peers].flatMap(invalidNameNotes),
    ...[pools, peers].flatMap(duplicateNameNotes),
    ...invalidPoolNotes(pools),
    ...peers.flatMap(invalidPeerNotes),
  ])
    console.error(`note: ${printable(note)}`);
  if (pools.length + peers.length === 0) throw new Error(`found no ${expects} in ${files.join(', ') || 'the cluster'}`);
  if (pools.length === 0) console.error(`note: found no ${expects}, so there is no VipPool`);

  const items = [...pools.map(resourceOf(Kinds.pool)), ...peers.map(resourceOf(Kinds.bgpPeer))];
  const list = { apiVersion: 'v1', kind: 'List', items };
  print(list, flags.output === 'json' ? 'json' : undefined, () => [items.map(toYaml).join('---\n').trimEnd()]);
}
