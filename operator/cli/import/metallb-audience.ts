/** Reads which pools, nodes and Services a MetalLB advertisement selects, ignoring the edits of `berth adopt`. */
import type * as z from 'zod';
import { Label } from '../../api/names.ts';
import type { Selector } from '../../api/pool.ts';
import { matches } from '../../core/placement/selector.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { listOf, type metadata, selectors } from './fields.ts';
import { scalar } from './translation.ts';

/** Suffix for an adopted pool's name in an advertisement. No pool has the resulting name, so MetalLB skips it. */
export const ADOPTED = '.adopted';

export const unadopted = (name: string): string => (name.endsWith(ADOPTED) ? name.slice(0, -ADOPTED.length) : name);

/**
 * Removes the tests for the adopt label from selectors. If that leaves an empty selector, which matches everything,
 * returns an empty list, which does too.
 */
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

/** Whether an advertisement applies to a pool. An advertisement with no pool names or selectors applies to all. */
export const covers = (
  {
    ipAddressPools: names,
    ipAddressPoolSelectors: chosen,
  }: { ipAddressPools: string[]; ipAddressPoolSelectors: Selector[] },
  { name, labels }: z.infer<typeof metadata>,
): boolean =>
  names.length + chosen.length === 0 || names.includes(name) || chosen.some((each) => matches(each, labels ?? {}));
