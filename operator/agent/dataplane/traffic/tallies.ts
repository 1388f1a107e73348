import { CLAIM_DROPS, CLIENT_DROPS, type ClientDrop, type TrafficCounts } from '../../../api/traffic.ts';
import { type Address, FAMILIES, type Family } from '../../../api/values/address.ts';
import { SetMap } from '../../../lib/set-map.ts';
import { sleep } from '../../../lib/waiting.ts';
import { addressFrom } from '../../linux/addresses.ts';
import { NETLINK_NETFILTER } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { readDynamic, readTallies } from '../../linux/nftables/dynamic-sets.ts';
import { type Bytes, portProtocolOf, Type } from '../../linux/nftables/sets.ts';
import { droppedClientsSet, FLOW_TALLIES, nftNameOf, type TallySet } from '../firewall/count-rules.ts';
import type { Firewall } from '../firewall/firewall.ts';
import type { ListenerPort } from '../listeners.ts';

/** Elements that have counted nothing for this long are deleted, so that a read covers only those in use. */
const IDLE_MS = 120_000;
/** A handshake in progress when its SYN is read has this long to finish before it counts as unanswered. */
const HANDSHAKE_MS = 50;

/** A decoded set key: a listener and, in most sets, the address of a backend or a client. */
export interface TallyKey {
  port: ListenerPort;
  address?: Address;
}

export interface Increase extends TallyKey {
  counts: TrafficCounts;
}

/** What the sets had for one key when they were last read. */
interface CounterReading {
  family: Family;
  sets: Partial<Record<TallySet, [packets: number, bytes: number]>>;
  /** How many handshake replies were read before their SYNs. They are offset against the next reading. */
  credit: number;
  changedAt: number;
}

export type SavedReadings = [Bytes, CounterReading][];
type Rises = CounterReading['sets'];

function decode(key: Bytes, family: Family): TallyKey {
  const [bytes, length] = [Buffer.from(key, 'latin1'), Type[family].bytes];
  const protocol = portProtocolOf(bytes[length]);
  const port = { vip: addressFrom(bytes.subarray(0, length)), protocol, port: bytes.readUInt16BE(length + 4) } as const;
  return { port, address: bytes.length > length + 8 ? addressFrom(bytes.subarray(length + 8)) : undefined };
}

function countsOf(rises: Rises, reading: CounterReading, { protocol }: ListenerPort): TrafficCounts {
  const packets = (set: TallySet): number => rises[set]?.[0] ?? 0;
  const refused = packets('refused');
  const silent = protocol === 'TCP' ? packets('awaited') - packets('answered') - refused - reading.credit : 0;
  reading.credit = Math.max(0, -silent);
  const counts: TrafficCounts = {};
  const put = (name: keyof TrafficCounts, value = 0): unknown => value > 0 && (counts[name] = value);
  put('connections', packets('awaited') + packets('opened'));
  put('packetsIn', packets('received'));
  put('bytesIn', rises.received?.[1]);
  put('packetsOut', packets('sent'));
  put('bytesOut', rises.sent?.[1]);
  put('unanswered', refused + Math.max(0, silent));
  put('refused', refused);
  for (const reason of CLAIM_DROPS) put(reason, packets(reason));
  return counts;
}

/** Reads the sets of count-rules.ts, and works out what they have gained since the last time. */
export class Tallies {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #firewall: Pick<Firewall, 'tableOf' | 'forget'>;
  readonly #readings: Map<Bytes, CounterReading>;
  readonly #keptSetResets = { IPv4: 0, IPv6: 0 };

  /** `saved` holds the previous agent's last readings, as the kernel's sets outlast an agent. */
  constructor(firewall: Pick<Firewall, 'tableOf' | 'forget'>, saved: SavedReadings = []) {
    this.#firewall = firewall;
    this.#readings = new Map(saved);
  }

  get saved(): SavedReadings {
    return [...this.#readings];
  }

  /** Returns the increases since the last call. If reading any set fails, no increase is consumed. */
  async read(): Promise<Increase[]> {
    const found = [await this.#readFamily('IPv4'), await this.#readFamily('IPv6')];
    return FAMILIES.flatMap((family, index) =>
      [...found[index]!].flatMap(([key, sets]) => this.#increaseOf(family, key, sets) ?? []),
    );
  }

  /** Deletes idle elements, and those of the listeners that `hasLeft` picks. Returns whether there were any. */
  async sweep(hasLeft?: (port: ListenerPort) => boolean): Promise<boolean> {
    const idleSince = Date.now() - IDLE_MS;
    const stale = [...this.#readings].filter(
      ([key, { family, changedAt }]) => changedAt < idleSince || hasLeft?.(decode(key, family).port),
    );
    for (const family of FAMILIES) {
      const keys = new SetMap<string, Bytes>();
      const own = stale.filter(([, reading]) => reading.family === family);
      for (const [key, { sets }] of own) for (const set of Object.keys(sets)) keys.add(set, key);
      if (this.#firewall.tableOf(family))
        for (const set of keys.keys()) await this.#firewall.forget(family, nftNameOf(set), keys.get(set));
      for (const [key] of own) this.#readings.delete(key);
    }
    return stale.length > 0;
  }

  /** The clients that have lately been dropped, each with the setting that dropped it. */
  async droppedClients(): Promise<(TallyKey & { by: ClientDrop })[]> {
    const all: (TallyKey & { by: ClientDrop })[] = [];
    for (const family of FAMILIES) {
      const table = this.#firewall.tableOf(family);
      for (const by of table ? CLIENT_DROPS : []) {
        const elements = await readDynamic(this.#socket, table!.schema, droppedClientsSet(by), () => true, 'peek');
        all.push(...elements.map(([key]) => ({ ...decode(key, family), by })));
      }
    }
    return all;
  }

  async #readFamily(family: Family): Promise<Map<Bytes, CounterReading['sets']>> {
    const [table, found] = [this.#firewall.tableOf(family), new Map<Bytes, CounterReading['sets']>()];
    if (!table) return found;
    if (table.keptSetResets !== this.#keptSetResets[family])
      for (const [key, reading] of this.#readings) if (reading.family === family) this.#readings.delete(key);
    this.#keptSetResets[family] = table.keptSetResets;
    for (const set of [...FLOW_TALLIES, ...CLAIM_DROPS]) {
      const tallies = await readTallies(this.#socket, table.schema, nftNameOf(set));
      for (const [key, ...values] of tallies) (found.get(key) ?? found.set(key, {}).get(key)!)[set] = values;
      if (set === 'awaited' && tallies.length > 0) await sleep(HANDSHAKE_MS);
    }
    return found;
  }

  #increaseOf(family: Family, key: Bytes, sets: CounterReading['sets']): Increase | undefined {
    const reading = this.#readings.get(key) ?? { family, sets: {}, credit: 0, changedAt: 0 };
    const rises: Rises = {};
    for (const set of Object.keys(sets) as TallySet[]) {
      const [now, last = [0, 0]] = [sets[set]!, reading.sets[set]];
      if (now[0] === last[0]) continue;
      // A count falls only if somebody has flushed the set.
      rises[set] = now[0] < last[0] ? now : [now[0] - last[0], Math.max(0, now[1] - last[1])];
      reading.sets[set] = now;
    }
    if (Object.keys(rises).length === 0) return undefined;
    reading.changedAt = Date.now();
    this.#readings.set(key, reading);
    const decoded = decode(key, family);
    return { ...decoded, counts: countsOf(rises, reading, decoded.port) };
  }
}
