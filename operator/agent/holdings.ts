import { type Address, hostLength } from '../api/address.ts';
import { type Change, changeAddresses, type Placed } from './host/addresses.ts';
import type { HostLink } from './host/inventory.ts';

interface Job {
  changes: Change[];
  done?: (failure: string | undefined) => void;
}

interface Holding extends Placed {
  /** When the kernel last confirmed it. Absent while a change is under way. */
  confirmedAt?: number;
}

const keyOf = (address: Address, link: string): string => `${address.text} ${link}`;

/** The addresses that this agent has put on interfaces. Changes go to the kernel in order, as many at once as wait. */
export class Holdings {
  readonly #lifetimeSeconds: number;
  readonly #held = new Map<string, Holding>();
  readonly #leaving = new Set<Holding>();
  #jobs: Job[] = [];
  #running = false;

  constructor(lifetimeSeconds: number) {
    this.#lifetimeSeconds = lifetimeSeconds;
  }

  /** Every address that may be on an interface at this moment, and so must stay guarded. */
  get addresses(): Address[] {
    return [...this.#held.values(), ...this.#leaving].map(({ address }) => address);
  }

  adopt(placed: Placed): void {
    this.#held.set(keyOf(placed.address, placed.link), { ...placed, confirmedAt: 0 });
  }

  add(placed: Placed, done: (failure: string | undefined) => void): void {
    const key = keyOf(placed.address, placed.link);
    const holding: Holding = { ...placed };
    this.#held.set(key, holding);
    this.#submit([{ ...placed, verb: 'add' }], (failure) => {
      if (this.#held.get(key) !== holding) return;
      if (failure) this.#held.delete(key);
      holding.confirmedAt = performance.now();
      done(failure);
    });
  }

  remove(address: Address, link: string, done: () => void): void {
    const holding = this.#held.get(keyOf(address, link));
    if (!holding) return done();
    this.#held.delete(keyOf(address, link));
    this.#leaving.add(holding);
    this.#submit([{ ...holding, verb: 'delete' }], () => {
      this.#leaving.delete(holding);
      done();
    });
  }

  /** The kernel cannot change a prefix length in place. */
  setPrefixLength(address: Address, link: string, prefixLength: number): void {
    const holding = this.#held.get(keyOf(address, link));
    if (holding?.confirmedAt === undefined || holding.prefixLength === prefixLength) return;
    const changes: Change[] = [
      { ...holding, verb: 'delete' },
      { ...holding, prefixLength, verb: 'add' },
    ];
    Object.assign(holding, { prefixLength, confirmedAt: undefined });
    this.#submit(changes, () => (holding.confirmedAt = performance.now()));
  }

  /** Forgets and returns the addresses that an inventory, begun at `readAt`, should have shown and did not. */
  takeMissing(links: HostLink[], readAt: number): Placed[] {
    const marked = new Map(links.map((link) => [link.name, link.marked]));
    const missing = [...this.#held.values()].filter(
      ({ address, link, confirmedAt = Infinity }) => confirmedAt < readAt && !marked.get(link)?.has(address.text),
    );
    for (const { address, link } of missing) this.#held.delete(keyOf(address, link));
    return missing;
  }

  /** This also adds a missing address, which only silence may do, so `takeMissing` must have seen every change. */
  renew(mayRenew: (address: Address) => boolean): void {
    const renewable = [...this.#held.values()].filter(
      ({ address, confirmedAt }) => confirmedAt !== undefined && mayRenew(address),
    );
    if (renewable.length > 0) this.#submit(renewable.map((holding) => ({ ...holding, verb: 'replace' })));
  }

  #submit(changes: Change[], done?: Job['done']): void {
    this.#jobs.push({ changes, done });
    if (this.#running) return;
    this.#running = true;
    queueMicrotask(() => void this.#work());
  }

  async #work(): Promise<void> {
    while (this.#jobs.length > 0) {
      const jobs = this.#jobs.splice(0);
      const changes = jobs.flatMap((job) => job.changes);
      const failures = await changeAddresses([...changes, ...this.#siblingsOf(changes)], this.#lifetimeSeconds);
      for (const job of jobs) job.done?.(job.changes.map((change) => failures.get(change)).find(Boolean));
    }
    this.#running = false;
  }

  /** Deleting the first IPv4 address of a subnet takes the others with it, so they are put back in the same batch. */
  #siblingsOf(changes: Change[]): Change[] {
    const inSubnet = ({ address, prefixLength }: Placed): boolean =>
      address.family === 'IPv4' && prefixLength < hostLength('IPv4');
    if (!changes.some((change) => change.verb === 'delete' && inSubnet(change))) return [];
    return [...this.#held.values()].filter(inSubnet).map((holding) => ({ ...holding, verb: 'replace' }));
  }
}
