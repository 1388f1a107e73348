/** Translates MetalLB's IPAddressPools, and how they are advertised. */
import * as z from 'zod';
import { type Kind, kind as apiKind, Kinds } from '../../api/kinds.ts';
import { LIMITS } from '../../api/limits.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { tidy } from '../../api/values/text.ts';
import { advertisementsFor, BGP_KINDS, peersOf } from './metallb-bgp.ts';
import {
  allOf,
  anyOf,
  listOf,
  metadata,
  type Note,
  number,
  objectOf,
  ofKind,
  selector,
  selectors,
  whole,
} from './fields.ts';
import { audience, covers, withoutAdoption } from './metallb-audience.ts';
import { modernize } from './metallb-legacy.ts';
import { translateWorkloads } from './metallb-workloads.ts';
import type { InputObject } from './source.ts';
import { announceFor, type Importer, poolEntry, scalar, type Translation } from './translation.ts';
import { orAbsent } from '../../lib/or-absent.ts';

const KINDS = ['IPAddressPool', 'L2Advertisement', ...BGP_KINDS];

export const kindOf = (name: string): Kind => apiKind('metallb.io', name === 'BGPPeer' ? 'v1beta2' : 'v1beta1', name);

const FRR_CONFIGURATION = apiKind('frrk8s.metallb.io', 'v1beta1', 'FRRConfiguration');

const poolSchema = z.object({
  metadata,
  spec: z.object({
    addresses: z.array(scalar).min(1),
    autoAssign: z.boolean().nullish(),
    avoidBuggyIPs: z.boolean().nullish(),
    serviceAllocation: z
      .object({
        priority: number,
        namespaces: listOf(scalar),
        namespaceSelectors: selectors,
        serviceSelectors: selectors,
      })
      .nullish(),
  }),
});

const advertisementSchema = objectOf({
  ...audience,
  interfaces: listOf(scalar),
  preferredNodeSelectors: listOf(
    z.object({ weight: whole(1).refine((weight) => weight <= 100, 'expected at most 100'), preference: selector }),
  ),
});

type MetallbPool = z.infer<typeof poolSchema>;
type MetallbAdvertisement = z.infer<typeof advertisementSchema>['spec'];

function placement(
  own: MetallbAdvertisement[],
  note: Note,
): Pick<PoolSpec, 'nodeSelector' | 'preferredNodes' | 'interface'> {
  if (own.some(({ serviceSelectors }) => withoutAdoption(serviceSelectors).length > 0))
    note("an L2Advertisement's serviceSelectors have no equivalent; Berth announces every address that it hands out");
  // An advertisement with an empty list of interfaces or nodes allows all of them, so the union does too.
  const union = <T>(lists: T[][]): T[] => (lists.some(({ length }) => length === 0) ? [] : lists.flat());
  const interfaces = tidy(union(own.map((each) => each.interfaces)));
  if (interfaces.length > 1)
    note(
      `a pool names one interface, so the one on the addresses' subnet is used in place of ${interfaces.join(', ')}`,
    );
  const preferred = own
    .flatMap((each) => each.preferredNodeSelectors)
    .map(({ weight, preference }) => ({ weight, selector: preference }));
  if (preferred.length > LIMITS.preferredNodes)
    note(
      `only the first ${LIMITS.preferredNodes} of ${preferred.length} preferredNodeSelectors are kept; join some by a common label`,
    );
  return {
    preferredNodes: orAbsent(preferred.slice(0, LIMITS.preferredNodes)),
    nodeSelector: anyOf('nodeSelectors', union(own.map((each) => each.nodeSelectors)), note),
    interface: interfaces.length === 1 ? interfaces[0] : undefined,
  };
}

function access(
  { spec: { serviceAllocation: allocation } }: MetallbPool,
  lastPriority: number,
  note: Note,
): Partial<PoolSpec> {
  if (!allocation) return {};
  return {
    // MetalLB tries a pool that has a serviceAllocation before one that has none, and takes 0 for no priority.
    priority: allocation.priority || lastPriority,
    namespaces: orAbsent(allocation.namespaces),
    namespaceSelector: anyOf('namespaceSelectors', allocation.namespaceSelectors, note),
    claimSelector: anyOf('serviceSelectors', allocation.serviceSelectors, note),
  };
}

/** Skips FRR configuration with a note. The FRRConfigurations that MetalLB generates for each node get no note. */
function leaveOutFrr(source: InputObject): void {
  const isExtras = source.kind === Kinds.configMap.kind && source.name === 'bgpextras';
  if (source.kind === FRR_CONFIGURATION.kind && source.isFound && source.name.startsWith('metallb-')) source.leaveOut();
  else if (source.kind === FRR_CONFIGURATION.kind || isExtras)
    source.leaveOut('as Berth does not run FRR; put what you need of it in BgpPeers');
}

function translate(sources: InputObject[]): Translation {
  const notes: string[] = [];
  sources.forEach(leaveOutFrr);
  const speakers = translateWorkloads(sources, (text) => notes.push(text));
  const advertisements = ofKind(sources, 'L2Advertisement').map((source) => source.read(advertisementSchema).spec);
  const bgpFor = advertisementsFor(sources);
  const found = ofKind(sources, 'IPAddressPool').map((source) => ({ source, pool: source.read(poolSchema) }));
  const lastPriority = 1 + Math.max(0, ...found.map(({ pool }) => pool.spec.serviceAllocation?.priority ?? 0));
  const pools = found.map(({ source, pool }, position) => {
    const { name } = pool.metadata;
    if (found.findIndex((other) => other.pool.metadata.name === name) < position)
      source.refuse(['metadata', 'name'], `a second pool is named ${name}`);
    const note: Note = (text) => notes.push(`pool ${name}: ${text}`);
    const [l2, bgp] = [advertisements.filter((each) => covers(each, pool.metadata)), bgpFor(pool.metadata, note)];
    if (l2.length + bgp.length === 0)
      note('no advertisement covers it, so nothing announces its addresses; remove announce to have them at layer 2');
    const [allowed, placed] = [access(pool, lastPriority, note), placement(l2, note)];
    if (placed.nodeSelector && bgp.length > 0)
      note("its L2Advertisement's nodes are also the only ones that announce it by BGP");
    const spec: PoolSpec = {
      addresses: pool.spec.addresses.map((text, index) =>
        poolEntry(text, (cause) => source.refuse(['spec', 'addresses', index], cause)),
      ),
      autoAssign: pool.spec.autoAssign === false ? false : undefined,
      avoidBuggyIPs: pool.spec.avoidBuggyIPs || undefined,
      ...allowed,
      ...placed,
      nodeSelector: allOf(placed.nodeSelector, speakers),
      announce: announceFor(l2.length > 0, bgp.length > 0),
      bgp: bgp.length > 1 || Object.values(bgp[0] ?? {}).some((value) => value !== undefined) ? bgp : undefined,
    };
    return { name, spec };
  });
  const peers = peersOf(sources, (text) => notes.push(text));
  for (const { spec } of peers) spec.nodeSelector = allOf(spec.nodeSelector, speakers);
  return { pools, peers, notes };
}

export const metallb: Importer = {
  queries: [
    ...KINDS.map((kind) => ({ kind: kindOf(kind) })),
    { kind: Kinds.configMap, fieldSelector: 'metadata.namespace=metallb-system', optional: true },
    ...[FRR_CONFIGURATION, Kinds.daemonSet, Kinds.deployment].map((kind) => ({ kind, optional: true })),
  ],
  prepare: modernize,
  expects: 'IPAddressPool',
  translate,
};
