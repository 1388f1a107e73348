/** The chains and elements that one thing needs in a table. They come and go together. */
import type { Address, Family } from '../../../api/values/address.ts';
import { shortHash } from '../../../lib/hash.ts';
import type { Chain } from '../../linux/nftables/table.ts';
import type { SetElement } from './table-sets.ts';

export type NamedChain = [name: string, rules: Chain];

/** Each family has a table, and two more hand packets of both to other nodes. */
export type TableName = Family | 'inet' | 'netdev';

export interface Parts {
  table: TableName;
  elements: SetElement[];
  chains: NamedChain[];
  /** The next hops that the marks in these rules and elements stand for. */
  hops?: Address[];
}

export const digestOf = (content: string): string => shortHash(content, 20);
