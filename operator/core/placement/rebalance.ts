/** Plans the fewest moves that spread the addresses evenly over the nodes. */
import { Counts } from '../../lib/counts.ts';

export interface MovableAddress {
  address: string;
  holder: string;
  /** The nodes that the address may move to. With none, it only counts towards its holder's load. */
  targets: string[];
  /** The pool prefers every target to the holder. */
  isMisplaced?: boolean;
  endsConnections: boolean;
}

export interface Move {
  address: string;
  from: string;
  to: string;
  endsConnections: boolean;
}

/** Addresses with the same holder, targets and flags, which are interchangeable in a move. */
interface AddressGroup extends Omit<MovableAddress, 'address'> {
  members: MovableAddress[];
}

function groupsOf(held: readonly MovableAddress[]): AddressGroup[] {
  const groups = new Map<string, AddressGroup>();
  for (const each of held.filter(({ targets }) => targets.length > 0)) {
    const key = [each.holder, each.endsConnections, each.isMisplaced, ...each.targets].join();
    if (!groups.has(key)) groups.set(key, { ...each, members: [] });
    groups.get(key)!.members.push(each);
  }
  // Of two equal moves, the one that ends no connection is made.
  return [...groups.values()].sort((a, b) => Number(a.endsConnections) - Number(b.endsConnections));
}

/** No address moves twice, and each move goes from the fullest node that can give to the emptiest that can take. */
export function planRebalance(held: readonly MovableAddress[]): Move[] {
  const loads = new Counts<string>();
  for (const { holder } of held) loads.add(holder, 1);
  const load = (node: string): number => loads.get(node) ?? 0;
  const emptiest = ({ targets }: AddressGroup): string =>
    targets.reduce((best, each) => (load(each) < load(best) ? each : best));
  const gainOf = (group: AddressGroup): number => {
    if (group.members.length === 0) return 0;
    return group.isMisplaced ? Infinity : load(group.holder) - load(emptiest(group));
  };

  const [groups, moves] = [groupsOf(held), [] as Move[]];
  for (;;) {
    const gains = groups.map(gainOf);
    const most = Math.max(0, ...gains);
    // Moving an address across a difference of one would only reverse that difference.
    if (most < 2) return moves;
    const group = groups[gains.indexOf(most)]!;
    const [{ address, holder: from, endsConnections }, to] = [group.members.pop()!, emptiest(group)];
    loads.add(from, -1);
    loads.add(to, 1);
    moves.push({ address, from, to, endsConnections });
  }
}
