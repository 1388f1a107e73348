import { type Address, type Family, parseAddress } from '../../api/values/address.ts';
import { type SegmentContext, nodeAt } from './segment-context.ts';
import { WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

/** Addresses that no machine has, and that a default route covers (RFC 7600 and RFC 6666). */
export const DECOY_ADDRESSES: Record<Family, Address> = {
  IPv4: parseAddress('192.0.0.8')!,
  IPv6: parseAddress('100::1')!,
};

/** A reply to a decoy counts if it comes within this time of the test's start. */
const TEST_MS = 1000;

/**
 * Detects switches and routers that do proxy ARP, by asking them for decoy addresses that nobody has. Once a machine is
 * known as a proxy, only a TCP reset from it shows that it has an address. A node's address is never used as a decoy,
 * as this node's kernel would cache the reply.
 */
export class ArpProxies {
  readonly #context: SegmentContext;
  /** The latest test of each machine, by MAC. */
  readonly #tests = new Map<string, { at: number; isFirst: boolean; answered: Set<string>; isProxy: boolean }>();
  /** Maps each address that a machine under test has answered for to its MAC. They are reported after the test. */
  readonly #unreported = new Map<Address, string>();

  constructor(context: SegmentContext) {
    this.#context = context;
  }

  has(mac: string | undefined): boolean {
    return !!this.#tests.get(mac ?? '')?.isProxy;
  }

  /** A machine under test must not be reported as an address's owner: the pool would skip that address for good. */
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

  /**
   * Filters a received frame: drops a proxy's ARP reply, and turns its TCP reset into an ARP reply. `isOurs` says
   * whether the frame is about a held or watched address.
   */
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

  /** Two groups of decoys: an address beyond the subnet for proxy ARP, and the subnet's ends for local proxy ARP. */
  get #decoys(): Address[][] {
    const { family, neighbours } = this.#context;
    const ends = neighbours.subnetEnds.filter((address) => address.family === family);
    return [[DECOY_ADDRESSES[family]], ...(ends.length > 0 ? [ends] : [])];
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
