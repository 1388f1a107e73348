/** The chains and elements that one thing needs in a table. They come and go together. */
import type { Family } from '../../../api/values/address.ts';
import { shortHash } from '../../../lib/hash.ts';
import { type Chain, elementId } from '../../linux/nftables/table.ts';
import type { SetElement } from './table-sets.ts';

export type NamedChain = [name: string, rules: Chain];

export interface Parts {
  family: Family;
  elements: SetElement[];
  chains: NamedChain[];
}

export const digestOf = (content: string): string => shortHash(content, 20);

/** Why the kernel refuses some of these parts, if it does. */
export function refusalOf({ chains, elements }: Parts, refused: ReadonlyMap<string, string>): string | undefined {
  const ids = [...chains.map(([name]) => name), ...elements.map(([set, key]) => elementId(set, key))];
  return ids.map((id) => refused.get(id)).find(Boolean);
}
