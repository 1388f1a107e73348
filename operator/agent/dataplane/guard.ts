/** The guard drops all packets for a VIP's undeclared ports. This file is its contract with an announcer. */
import type { Address, Family } from '../../api/values/address.ts';

/** An address on an interface. */
export interface AddressOnLink {
  address: Address;
  /** The interface's index. */
  link: number;
}

const SLOTS: Record<Family, number> = { IPv4: 0, IPv6: 1 };
/** A monotonic clock that all threads share. */
const nowMs = (): bigint => process.hrtime.bigint() / 1_000_000n;

/** When each family's guard expires, in shared memory, so that any thread can check at the last moment. */
export class GuardExpiry {
  readonly memory: SharedArrayBuffer;
  readonly #times: BigInt64Array;

  constructor(memory = new SharedArrayBuffer(16)) {
    this.memory = memory;
    this.#times = new BigInt64Array(memory);
  }

  set(family: Family, secondsLeft: number): void {
    Atomics.store(this.#times, SLOTS[family], nowMs() + BigInt(Math.floor(secondsLeft * 1000)));
  }

  secondsLeft(family: Family): number {
    return Number(Atomics.load(this.#times, SLOTS[family]) - nowMs()) / 1000;
  }
}

export interface Guard {
  readonly expiry: GuardExpiry;
  /** Guards the address. Once the promise resolves, `expiry` says for how long, which should be more than `seconds`. */
  hold: (place: AddressOnLink, seconds: number) => Promise<void>;
  /** Ends one `hold`. Call it once the address is off the interface. */
  release: (place: AddressOnLink) => void;
  /** The addresses that an earlier agent's guard still covers, in hex. */
  readEarlier: (family: Family) => Promise<Set<string>>;
  /** Whether an earlier agent's rules are in force, and answer no heartbeat. */
  wasEarlierSilent: () => Promise<boolean>;
}
