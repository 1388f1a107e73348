/** Gives a pod its ports, all on one shared address for each family. */
import { type Address, FAMILIES, type Family } from '../../api/values/address.ts';
import { type ActiveListener, type ClaimSpec, portCount } from '../../api/claim.ts';
import { LIMITS } from '../../api/limits.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { type Allocation, invalidRequest, metVerdict } from '../ipam/allocation.ts';
import { isMisplaced } from '../ipam/occupied.ts';
import { offers } from './pod-offers.ts';
import { type Finding, isFinding } from '../../api/reasons.ts';
import { poolExhausted } from '../pools/capacity.ts';
import { refreshed, stillWanted, usablePools } from '../pools/pool-access.ts';
import type { Inventory } from '../ipam/inventory.ts';
import { whyNoMorePorts } from '../pools/quota.ts';
import { portsOf } from './port-index.ts';
import { allowedPorts } from './port-set.ts';
import { findPorts } from './ports.ts';
import type { Grant, ClaimState } from '../ipam/claim-state.ts';

/**
 * Two addresses with room seldom lack common ports. After this many such pairs, only pairs with a new address are
 * tried.
 */
const MOST_PAIRS = 64;

export interface PodFacts {
  /** The families of the pod's addresses; none while it has no address. */
  families: Family[];
  /** What could not be read from the pod. */
  errors: string[];
  /** The endpoints that the pod's clients were last told. After a deleted claim, they are granted again if free. */
  published: { addresses: Address[]; ports: Map<string, number> };
  /** The addresses that the controller has recorded in the pod's status. */
  recorded?: Address[];
}

export function podRequestErrors({ listeners = [] }: ClaimSpec): string[] {
  const total = portCount(listeners);
  return [
    ...(total === 0 ? ['the pod has no listeners'] : []),
    ...(total > LIMITS.portsPerPod ? [`the pod asks for ${total} ports; the limit is ${LIMITS.portsPerPod}`] : []),
    ...listeners
      .filter(({ port, targetPort = port, count = 1 }) => !targetPort || targetPort + count > 65536)
      .map(({ name }) => `listener ${quote(name)} needs a targetPort that leaves room for its count`),
  ];
}

/**
 * The listeners that keep their port: those that are still asked for. If a leader's crash between writing two pages has
 * left a port with two pods, the older keeps it.
 */
function keptListeners(claim: ClaimState, { allocations }: Inventory): ActiveListener[] {
  const { listeners = [], portRange = {} } = claim.spec;
  const contested = (port: number): boolean =>
    claim.grants.some(({ address }) => allocations.portsOn(address).isUsedByOlder(port, claim));
  const byName = new Map(listeners.map((listener) => [listener.name, listener]));
  const allowed = allowedPorts(portRange);
  return claim.listeners.flatMap((held) => {
    const wanted = byName.get(held.name);
    if (!wanted || (wanted.count ?? 1) !== (held.count ?? 1) || (wanted.port ?? held.port) !== held.port) return [];
    const lost = portsOf(held).some((port) => !allowed.has(port) || contested(port));
    return lost ? [] : { ...wanted, port: held.port };
  });
}

function exhausted(claim: ClaimState, grants: Grant[], { pools }: Inventory): Finding {
  const names = [...new Set(grants.map(({ pool }) => pool))];
  const ranges = names.flatMap((name) => {
    const ports = pools.named(name)?.ports;
    return ports ? `pool ${name} (ports ${ports.min} to ${ports.max})` : [];
  });
  const { min = 1, max = 65535 } = claim.spec.portRange ?? {};
  const within = claim.spec.portRange ? ` between ${min} and ${max}` : '';
  const message = `no address of ${someOf(ranges) || 'its pool'} has room for all of the pod's ports${within}; add addresses or widen listenerPorts`;
  return { reason: 'PortsExhausted', message };
}

/** Every way to pick one item from each list, among the items that pass a test. Each is tested lazily, once. */
function* combinations<T>(lists: T[][], passes: (item: T) => boolean, known = new Map<T, boolean>()): Generator<T[]> {
  const [list, ...rest] = lists;
  if (!list) return yield [];
  for (const item of list) {
    if (!known.has(item)) known.set(item, passes(item));
    if (known.get(item)) for (const others of combinations(rest, passes, known)) yield [item, ...others];
  }
}

/** Finds addresses of all the given families with room for every listener. */
function fit(
  claim: ClaimState,
  families: Family[],
  facts: PodFacts & { mayDraw: boolean },
  inventory: Inventory,
): Omit<Allocation, 'verdict'> | Finding {
  const staying = claim.grants.filter(
    (grant) => stillWanted(grant, claim, inventory) && inventory.allocations.isForPods(grant.address),
  );
  const lists: Grant[][] = [];
  let lacking: Finding | undefined;
  for (const family of families) {
    const held = staying.find(({ address }) => address.family === family);
    const usable = held ? [inventory.pools.named(held.pool) ?? []].flat() : usablePools(claim, family, inventory);
    if (isFinding(usable)) return usable;
    const overQuota = usable.map((pool) => whyNoMorePorts(pool, claim, inventory.allocations.usage));
    if (overQuota[0] && overQuota.every(Boolean)) return overQuota[0];
    const pools = usable.filter((_, index) => !overQuota[index]);
    const { recorded: former = [], published, mayDraw } = facts;
    const search = { claim, family, pools, former, preferred: published.addresses, mayDraw };
    const { grants, refusal } = held ? { grants: [refreshed(held, claim, inventory)] } : offers(search, inventory);
    if (grants.length === 0) lacking ??= refusal ?? poolExhausted(pools, family, inventory);
    lists.push(grants);
  }
  if (lacking) return lacking;

  const kept = staying.some(({ address }) => families.includes(address.family)) ? keptListeners(claim, inventory) : [];
  const keptPorts = kept.flatMap(portsOf);
  const { listeners: wanted = [], portRange = {} } = claim.spec;
  const portsOn = (grants: Grant[]): ActiveListener[] | undefined =>
    findPorts(wanted, {
      uid: claim.uid,
      portIndexes: grants.map(({ address }) => inventory.allocations.portsOn(address)),
      ranges: [portRange, ...grants.flatMap(({ address }) => inventory.pools.listing(address)?.ports ?? [])],
      kept,
      preferred: claim.grants.length > 0 ? new Map() : facts.published.ports,
    });
  // An address that has no room by itself is not tried again with each address of the other family.
  const hasRoom = (grant: Grant): boolean => {
    const isNew = !staying.some((held) => held.address.text === grant.address.text);
    const portIndex = inventory.allocations.portsOn(grant.address);
    if (isNew && keptPorts.some((port) => portIndex.isUsedByOthers(port, claim.uid))) return false;
    return lists.length === 1 || !!portsOn([grant]);
  };
  let pairs = 0;
  for (const grants of combinations(lists, hasRoom)) {
    const bothInUse = grants.length > 1 && grants.every(({ address }) => inventory.allocations.isForPods(address));
    if (bothInUse && ++pairs > MOST_PAIRS) continue;
    const listeners = portsOn(grants);
    if (listeners) return { grants, listeners };
  }
  return exhausted(claim, lists.flat(), inventory);
}

/** The sets of families to try, best first. A family that the pod has an address in is never given up. */
function attempts({ spec, grants }: ClaimState, facts: PodFacts): Family[][] {
  const held = grants.map(({ address }) => address.family);
  const allowed = spec.ipFamilies?.length ? spec.ipFamilies : FAMILIES;
  if (spec.ipFamilyPolicy === 'RequireDualStack') return [[...FAMILIES]];
  const known = (facts.families.length > 0 ? facts.families : held).filter((family) => allowed.includes(family));
  const singles = (known.length > 0 ? known : allowed).map((family) => [family]);
  const keeping = singles.filter((single) =>
    known.every((family) => !held.includes(family) || single.includes(family)),
  );
  const both = known.length === 2 && spec.ipFamilyPolicy !== 'SingleStack' ? [[...FAMILIES]] : [];
  return both.length > 0 || keeping.length > 0 ? [...both, ...keeping] : singles;
}

/** Gives a pod its addresses and ports. A pod on an address that another machine has moves, if it loses no family by that. */
export function allocatePod(claim: ClaimState, facts: PodFacts, inventory: Inventory): Allocation {
  const grants = claim.grants.filter((grant) => !isMisplaced(grant, inventory.allocations));
  const moved = grants.length < claim.grants.length ? place({ ...claim, grants }, facts, inventory) : undefined;
  return moved?.verdict.ok && moved.grants.length >= claim.grants.length ? moved : place(claim, facts, inventory);
}

function place(claim: ClaimState, facts: PodFacts, inventory: Inventory): Allocation {
  const publish = (grants: Grant[]): Grant[] =>
    grants.map((grant) => {
      const pool = inventory.pools.containing(grant.address);
      return pool ? { ...grant, publishAs: pool.publishAs.get(grant.address.text) } : grant;
    });
  const invalid = invalidRequest(facts.errors.length > 0 ? facts.errors : podRequestErrors(claim.spec));
  if (invalid) return { grants: publish(claim.grants), listeners: claim.listeners, verdict: { ok: false, ...invalid } };

  const refusals: Finding[] = [];
  for (const families of attempts(claim, facts)) {
    let outcome = fit(claim, families, { ...facts, mayDraw: false }, inventory);
    if (isFinding(outcome) && inventory.pools.all.some(({ outside }) => outside))
      outcome = fit(claim, families, { ...facts, mayDraw: true }, inventory);
    if (!isFinding(outcome))
      return { ...outcome, grants: publish(outcome.grants), verdict: metVerdict(claim, outcome.grants, inventory) };
    refusals.push(outcome);
    if (outcome.reason === 'Reserving') break;
  }
  const refusal = refusals.find(({ reason }) => reason !== 'NoPool') ?? refusals[0]!;
  const asked = new Set(claim.spec.listeners?.map(({ name }) => name));
  const stillAsked = claim.listeners.filter(({ name }) => asked.has(name));
  const grants = stillAsked.length > 0 ? publish(claim.grants) : [];
  return { grants, listeners: stillAsked, verdict: { ok: false, ...refusal } };
}
