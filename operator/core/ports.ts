/** Finds ports for a pod's listeners on given addresses. */
import type { ActiveListener, Listener } from '../api/claim.ts';
import type { PortRange } from '../api/pool.ts';
import { type PortBook, portsOf } from './port-book.ts';

export interface PortSearch {
  /** The claim, whose own entries in the books do not count against it. */
  uid: string;
  /** One for each address. A port is the same in every family. */
  books: PortBook[];
  /** The pools' ranges and the claim's own, which must all allow a port. */
  ranges: PortRange[];
  /** Listeners that keep their port. */
  kept: ActiveListener[];
  /** Ports that are taken first if they are free, by listener name. */
  preferred: Map<string, number>;
}

export const allows = ({ min = 1, max = 65535, blocked = [] }: PortRange, port: number): boolean =>
  port >= min && port <= max && !blocked.includes(port);

/** Ports that were never used come first, then the longest free, so that a late packet finds no stranger. */
function findRun(count: number, { books, ranges }: PortSearch, isFree: (port: number) => boolean): number | undefined {
  const min = Math.max(...ranges.map((range) => range.min ?? 1));
  const max = Math.min(...ranges.map((range) => range.max ?? 65535));
  const scan = (from: number, usable: (port: number) => boolean): number | undefined => {
    for (let port = from, run = 0; port <= max; port++) {
      run = usable(port) ? run + 1 : 0;
      if (run === count) return port - count + 1;
    }
    return undefined;
  };
  const isFresh = (port: number): boolean => !books.some(({ freed }) => freed.has(port)) && isFree(port);
  const fresh = scan(Math.max(min, ...books.map(({ highest }) => highest + 1)), isFresh) ?? scan(min, isFresh);
  if (fresh !== undefined) return fresh;
  for (const port of books[0]?.freed ?? []) if (portsOf({ port, count }).every(isFree)) return port;
  return scan(min, isFree);
}

/** Gives every listener its ports, or none of them. */
export function findPorts(listeners: Listener[], search: PortSearch): ActiveListener[] | undefined {
  const { uid, books, ranges, kept, preferred } = search;
  const chosen = new Set(kept.flatMap(portsOf));
  const isUnused = (port: number): boolean =>
    books.every((book) => book.usersOf(port).every((user) => user.uid === uid));
  const isFree = (port: number): boolean =>
    !chosen.has(port) && isUnused(port) && ranges.every((range) => allows(range, port));
  const found = new Map(kept.map((listener) => [listener.name, listener]));

  // Fixed ports and long runs are the hardest to place.
  const open = listeners
    .filter(({ name }) => !found.has(name))
    .sort((a, b) => Number(!!b.port) - Number(!!a.port) || (b.count ?? 1) - (a.count ?? 1));
  for (const listener of open) {
    const { count = 1 } = listener;
    const wish = listener.port ?? preferred.get(listener.name);
    const granted = wish !== undefined && portsOf({ port: wish, count }).every(isFree);
    const port = granted ? wish : listener.port ? undefined : findRun(count, search, isFree);
    if (port === undefined) return undefined;
    for (const each of portsOf({ port, count })) chosen.add(each);
    found.set(listener.name, { ...listener, port, unconfirmed: true });
  }
  return listeners.flatMap(({ name }) => found.get(name) ?? []);
}
