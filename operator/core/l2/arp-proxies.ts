import { type Address, type Family, parseAddress } from '../../api/values/address.ts';
import { type Context, nodeAt } from './segment-context.ts';
import { WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

/** Addresses that no machine has, and that a default route covers (RFC 7600 and RFC 6666). */
export const NOBODYS: Record<Family, Address> = { IPv4: parseAddress('192.0.0.8')!, IPv6: parseAddress('100::1')! };

/** An answer to a test counts for this long. */
const TEST_MS = 1000;

/**
 * Finds the switches and routers that answer ARP for others. Such a machine gives itself away by answering for addresses
 * that nobody has. From then on, only a reset from its TCP stack shows that it has an address. It is never asked for a
 * node's address, as this node's kernel would believe the answer.
 */
export class ArpProxies {
  readonly #context: Context;
  /** By MAC. */
  readonly #tests = new Map<string, { at: number; isFirst: boolean; answered: Set<string>; isProxy: boolean }>();
  /** The addresses that a machine under test has answered for, each with its MAC. */
  readonly #unreported = new Map<Address, string>();

  constructor(context: Context) {
    this.#context = context;
  }

  has(mac: string | undefined): boolean {
    return !!this.#tests.get(mac ?? '')?.isProxy;
  }

  /** Until its test is over, a machine must not be reported as an address's owner: the pool would skip that address for good. */
  isUnderTest(mac: string, now: number): boolean {
    const test = this.#tests.get(mac);
    return !!test?.isFirst && now - test.at < WAITS_MS.proxyTest;
  }

  beat(now: number): void {
    for (const [address, mac] of this.#unreported) {
      if (this.isUnderTest(mac, now)) continue;
      this.#unreported.delete(address);
      this.#context.emit({ do: 'report', link: this.#context.link, address });
    }
  }

  /** Returns the frame as the rest of the protocol should take it. `isOurs` if it is about a held or watched address. */
  sift(frame: Frame, isOurs: boolean, now: number): Frame | undefined {
    const { mac, kind, address } = frame;
    if (kind === 'reset') return this.has(mac) ? { ...frame, kind: 'answer' } : undefined;
    if (kind !== 'answer' || !address || nodeAt(this.#context, mac)) return frame;
    const { link, neighbours, emit } = this.#context;
    const test = this.#tests.get(mac);
    if (test && now - test.at < TEST_MS && !isOurs) {
      test.answered.add(address.text);
      test.isProxy ||= this.#decoys.some((group) => group.every(({ text }) => test.answered.has(text)));
    }
    if (!isOurs || neighbours.gateways.some(({ text }) => text === address.text)) return frame;
    if (!test || now - test.at > (test.isProxy ? WAITS_MS.proxy : WAITS_MS.noProxy)) this.#test(mac, now);
    if (this.isUnderTest(mac, now)) this.#unreported.set(address, mac);
    if (!this.has(mac)) return frame;
    emit({ do: 'heartbeat', link, address, to: mac });
    return undefined;
  }

  /** Proxy ARP answers for what lies beyond the subnet, and local proxy ARP for the subnet itself. */
  get #decoys(): Address[][] {
    const { family, neighbours } = this.#context;
    const ends = neighbours.subnetEnds.filter((address) => address.family === family);
    return [[NOBODYS[family]], ...(ends.length > 0 ? [ends] : [])];
  }

  #test(mac: string, now: number): void {
    const { link, arp } = this.#context;
    for (const [other, { at }] of this.#tests) if (now - at > 2 * WAITS_MS.proxy) this.#tests.delete(other);
    if (this.#decoys.flat().every((address) => arp.send({ do: 'ask', link, address, to: mac }, 'needed', now)))
      this.#tests.set(mac, {
        at: now,
        isFirst: !this.#tests.has(mac) || this.has(mac),
        answered: new Set(),
        isProxy: false,
      });
  }
}
