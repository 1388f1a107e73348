import { type Address, FAMILIES, formatRange } from '../../api/values/address.ts';
import { isTrue } from '../../api/conditions.ts';
import type { VipPool } from '../../api/pool.ts';
import type { Finding } from '../../api/reasons.ts';
import { ascending } from '../../lib/ascending.ts';
import { includes, intersect } from '../../lib/intervals.ts';
import type { ClusterNetwork } from '../ipam/network.ts';
import { defaultForwardingOf } from './default-forwarding.ts';
import { type Pool, readPool } from './pool.ts';

const holds = (pool: Pool, { family, value }: Address): boolean => includes(pool.ranges[family], value);

const wasValid = ({ metadata, status }: VipPool): boolean =>
  status?.observedGeneration === metadata.generation && isTrue(status?.conditions, 'Ready');

/** Of two overlapping pools, the one that was created or edited last is disabled. */
const bySeniority = (a: VipPool, b: VipPool): number =>
  Number(wasValid(b)) - Number(wasValid(a)) ||
  ascending(a.metadata.creationTimestamp, b.metadata.creationTimestamp) ||
  ascending(a.metadata.name, b.metadata.name);

const rank = ({ spec }: Pool): number => spec.priority ?? Number.MAX_SAFE_INTEGER;

function overlap(pool: Pool, seniors: Pool[]): Finding | undefined {
  for (const other of seniors.filter(({ fault }) => !fault)) {
    for (const family of FAMILIES) {
      const [shared] = intersect(pool.ranges[family], other.ranges[family]);
      if (!shared) continue;
      const message = `${formatRange({ family, ...shared })} is also in pool ${other.name}; remove it from one of them`;
      return { reason: 'OverlappingPool', message };
    }
  }
  return undefined;
}

/** All pools, checked against each other for overlaps. */
export class Pools {
  /** In the order in which they are tried, disabled ones included. */
  readonly all: Pool[] = [];

  readonly #drawnFrom: (address: Address) => string | undefined;

  /** `drawnFrom` names the pool of an address in use. An outside pool has no ranges to look it up in. */
  constructor(
    resources: readonly VipPool[],
    network: ClusterNetwork,
    drawnFrom: (address: Address) => string | undefined = () => undefined,
  ) {
    this.#drawnFrom = drawnFrom;
    for (const resource of resources.toSorted(bySeniority)) {
      const pool = readPool(resource.metadata.name, resource.spec, network);
      this.all.push({
        ...pool,
        defaultForwarding: defaultForwardingOf(resource),
        fault: pool.fault ?? overlap(pool, this.all),
      });
    }
    this.all.sort((a, b) => rank(a) - rank(b) || ascending(a.name, b.name));
  }

  named(name: string): Pool | undefined {
    return this.all.find((pool) => pool.name === name);
  }

  /** The enabled pool that contains the address. */
  containing(address: Address): Pool | undefined {
    return this.#find(address, (pool) => !pool.fault);
  }

  /** The pool that contains the address, even a disabled one. */
  listing(address: Address): Pool | undefined {
    return this.containing(address) ?? this.#find(address, () => true);
  }

  #find(address: Address, counts: (pool: Pool) => boolean): Pool | undefined {
    return (
      this.all.find((pool) => counts(pool) && holds(pool, address)) ??
      this.all.find((pool) => counts(pool) && pool.outside && pool.name === this.#drawnFrom(address))
    );
  }
}
