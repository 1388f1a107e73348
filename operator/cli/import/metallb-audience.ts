/** Whom one of MetalLB's advertisements is for, as it was before `berth adopt` took anything out of it. */
import type * as z from 'zod';
import { Label } from '../../api/names.ts';
import type { Selector } from '../../api/pool.ts';
import { matches } from '../../core/placement/selector.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { listOf, type metadata, selectors } from './fields.ts';
import { scalar } from './translation.ts';

/** Behind a pool's name in an advertisement. No pool has that name, so MetalLB passes over it. */
export const ADOPTED = '.adopted';

export const unadopted = (name: string): string => (name.endsWith(ADOPTED) ? name.slice(0, -ADOPTED.length) : name);

/** A list with an empty selector stands for all, as an empty list does. */
export function withoutAdoption(list: Selector[]): Selector[] {
  const plain = list.map((each) => ({
    ...each,
    matchExpressions: orAbsent(each.matchExpressions?.filter(({ key }) => key !== Label.adopt) ?? []),
  }));
  return plain.some((each) => !each.matchExpressions && Object.keys(each.matchLabels ?? {}).length === 0) ? [] : plain;
}

export const audience = {
  ipAddressPools: listOf(scalar.transform(unadopted)),
  ipAddressPoolSelectors: selectors,
  nodeSelectors: selectors,
  serviceSelectors: selectors,
};

/** An advertisement that names no pool is for all. */
export const covers = (
  {
    ipAddressPools: names,
    ipAddressPoolSelectors: chosen,
  }: { ipAddressPools: string[]; ipAddressPoolSelectors: Selector[] },
  { name, labels }: z.infer<typeof metadata>,
): boolean =>
  names.length + chosen.length === 0 || names.includes(name) || chosen.some((each) => matches(each, labels ?? {}));
