/** Finds ports for a pod's listeners on given addresses. */
import { type ActiveListener, type Listener, portCount } from '../../api/claim.ts';
import type { PortRange } from '../../api/pool.ts';
import type { PortIndex } from './port-index.ts';
import { allowedPorts, type PortSet } from './port-set.ts';

export interface PortSearch {
  /** The claim's UID. Its own ports in the indexes count as free. */
  uid: string;
  /** One index for each address. A listener has the same port in every family. */
  portIndexes: PortIndex[];
  /** The pools' ranges and the claim's own, which must all allow a port. */
  ranges: PortRange[];
  /** Listeners that keep their port. */
  kept: ActiveListener[];
  /** Ports that are taken first if they are free, by listener name. */
  preferred: Map<string, number>;
}

/**
 * Yields the starts of runs of `count` free ports, best first: ports that were never used, then the longest free, so
 * that a late packet does not reach another pod. The sets only shrink, so one generator serves several listeners.
 */
function* runsOf(count: number, portIndexes: PortIndex[], free: PortSet, fresh: PortSet): Generator<number, undefined> {
  function* upwards(set: PortSet, from: number): Generator<number> {
    for (let port = set.firstRun(from, count); port !== undefined; port = set.firstRun(port + 1, count)) yield port;
  }
  yield* upwards(fresh, Math.max(1, ...portIndexes.map(({ highest }) => highest + 1)));
  yield* upwards(fresh, 1);
  if (free.firstRun(1, count) === undefined) return;
  for (const port of portIndexes[0]?.freed ?? []) if (free.hasRun(port, count)) yield port;
  yield* upwards(free, 1);
}

function freePorts({ uid, portIndexes, ranges: [first = {}, ...ranges] }: PortSearch): PortSet {
  const free = allowedPorts(first).copy();
  for (const range of ranges) free.keepOnly(allowedPorts(range));
  for (const portIndex of portIndexes) free.deleteAll(portIndex.usedByOthers(uid));
  return free;
}

/** Gives every listener its ports, or none of them. */
export function findPorts(listeners: Listener[], search: PortSearch): ActiveListener[] | undefined {
  const { portIndexes, kept, preferred } = search;
  const free = freePorts(search);
  const fresh = portIndexes.reduce((set, { freedSet }) => set.deleteAll(freedSet), free.copy());
  const ports = new Map<string, number>();
  const take = (name: string, port: number, count = 1): void => {
    ports.set(name, port);
    for (let each = port; each < port + count; each++) {
      free.delete(each);
      fresh.delete(each);
    }
  };
  for (const { name, port, count } of kept) take(name, port, count);

  const open = listeners.filter(({ name }) => !ports.has(name));
  if (open.length > 1 && portCount(open) > free.size) return undefined;
  // Fixed ports and long runs are the hardest to place.
  open.sort((a, b) => Number(!!b.port) - Number(!!a.port) || (b.count ?? 1) - (a.count ?? 1));
  const runs = new Map<number, Generator<number, undefined>>();
  for (const { name, port: fixed, count = 1 } of open) {
    if (!runs.has(count)) runs.set(count, runsOf(count, portIndexes, free, fresh));
    const wantedPort = fixed ?? preferred.get(name);
    const granted = wantedPort !== undefined && free.hasRun(wantedPort, count);
    const port = granted ? wantedPort : fixed ? undefined : runs.get(count)!.next().value;
    if (port === undefined) return undefined;
    take(name, port, count);
  }
  const keptByName = new Map(kept.map((listener) => [listener.name, listener]));
  return listeners.map((listener) => keptByName.get(listener.name) ?? { ...listener, port: ports.get(listener.name)! });
}
