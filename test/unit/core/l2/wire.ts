// A switch and the kernels of the machines on it, on simulated time. Frames are those of the ownership machine.
import { BROADCAST_MAC } from '../../../../operator/core/l2/types.ts';

export const LINK = 2;
const ARP_KINDS = ['question', 'answer', 'announcement'];

/** As in Linux: how long a neighbour's MAC is trusted at least, how often it is asked for, and how often before it is dropped. */
const NEIGHBOUR = { reachableMs: 20_000, retransmitMs: 1000, probes: 3 };

/**
 * A host has a `mac`, its `own` addresses, and in `kernel` the others with their ends. These faults can be set on it:
 * `side`, `deaf`, `mute`, `loss`, `dropsIp`, `portPausedUntil`, and for a node `lacksRules` and `forwardingOff`.
 */
export class Wire {
  now = 0;
  loss = 0;
  mostDelayMs = 1;
  /** Says whether the switch drops a frame from one host to another. */
  filter = () => false;
  /** If set, the switch keeps ARP questions to itself, and answers from what it has seen. */
  cache;
  /** If set, the switch answers every ARP question that no node asks for a node, with this MAC. */
  proxyMac;
  /** A client's neighbour table, which announcements update. */
  client = new Map();
  #due = new Map();
  #byMac = new Map();

  constructor(random) {
    this.random = random;
  }

  plug(host) {
    Object.assign(host, { side: 0, own: [], kernel: new Map(), neighbours: new Map(), ...host });
    this.#byMac.set(host.mac, host);
    return host;
  }

  unplug(host) {
    this.#byMac.delete(host.mac);
  }

  has(host, text) {
    return (host.kernel.get(text) ?? 0) > this.now || host.own.some((address) => address.text === text);
  }

  /** Leaves a kernel as after a long outage of `other`: without its MAC, and asking for it once a second. */
  dropMacOf(other, host) {
    for (const { text } of other.own)
      host.neighbours.set(text, {
        until: this.now + this.random.below(NEIGHBOUR.retransmitMs),
        probes: NEIGHBOUR.probes + 1,
      });
  }

  later(ms, event) {
    const at = this.now + Math.max(1, ms);
    if (this.#due.has(at)) this.#due.get(at).push(event);
    else this.#due.set(at, [event]);
  }

  deliverDue() {
    for (const event of this.#due.get(this.now) ?? []) event();
    this.#due.delete(this.now);
  }

  /** Sends what the ownership machine asks for. */
  carryOut(from, { do: what, address, to, finding }) {
    const { family } = address;
    const sender = what === 'ask' ? from.own.find((each) => each.family === family) : undefined;
    if (what === 'announce') this.send(from, { family, kind: 'announcement', address, isBroadcast: !to }, to);
    else if (what === 'probe' || what === 'ask')
      this.send(from, { family, kind: 'question', address: sender, asksFor: address }, to);
    else this.send(from, { family, kind: what, asksFor: address, finding }, to);
  }

  send(from, frame, to = BROADCAST_MAC) {
    const isArp = ARP_KINDS.includes(frame.kind);
    from.sent?.push({ at: this.now, isArp, to, ...frame });
    const passes = (host) => (isArp || !host.dropsIp) && !(host.loss && this.random.next() < host.loss);
    if (from.mute || !passes(from)) return;
    const arrives = (side) => side === from.side && this.random.next() >= this.loss;
    if (frame.isBroadcast && arrives(0)) this.client.set(frame.address.text, from);
    if (isArp && from.side === 0 && this.#answerForOthers(from, frame, to)) return;
    for (const host of to === BROADCAST_MAC ? this.#byMac.values() : [this.#byMac.get(to)]) {
      if (!host || host === from || host.deaf || !arrives(host.side) || !passes(host)) continue;
      if (this.filter(frame, from, host)) continue;
      const heldMs = Math.max(0, (from.portPausedUntil ?? 0) - this.now, (host.portPausedUntil ?? 0) - this.now);
      this.later(heldMs + 1 + this.random.below(this.mostDelayMs), () => this.#receive(host, from, frame, to));
    }
  }

  /** Returns whether the question goes no further. */
  #answerForOthers(from, { family, kind, address, asksFor }, to) {
    if (address) this.cache?.set(address.text, from.mac);
    if (kind !== 'question' || from.deaf) return false;
    const cached = this.cache?.get(asksFor.text);
    const mac = cached ?? ([BROADCAST_MAC, this.proxyMac].includes(to) ? this.proxyMac : undefined);
    if (!mac || mac === from.mac) return false;
    this.later(3, () => this.#receive(from, { mac }, { family, kind: 'answer', address: asksFor }, from.mac));
    return !!cached;
  }

  /** The kernel answers, whatever the agent is doing. */
  #receive(host, from, frame, to) {
    const { family, kind, address, asksFor } = frame;
    if (host.machine && kind !== 'ping') host.inbox.push({ link: LINK, mac: from.mac, ...frame });
    const isForHost = !!asksFor && this.has(host, asksFor.text);
    const entry = host.neighbours.get(address?.text);
    if (ARP_KINDS.includes(kind) && (entry || (address && isForHost))) this.#learn(host, address, from.mac, kind, to);
    if (!isForHost) return;
    if (kind === 'question') return this.send(host, { family, kind: 'answer', address: asksFor }, from.mac);
    const vouches = host.isNode && !host.lacksRules && !host.forwardingOff;
    const reply = kind === 'ping' ? !host.ignoresPings && 'echo' : vouches ? 'vouch' : to !== BROADCAST_MAC && 'reset';
    const source = from.own.find((each) => each.family === family);
    if (reply) this.#route(host, source, { family, kind: reply, address: asksFor });
  }

  #learn(host, { text }, mac, kind, to) {
    const { queue = [], until = 0, answeredAt } = host.neighbours.get(text) ?? {};
    // Of several answers to one question, the first counts.
    if (kind === 'answer' && this.now - answeredAt < NEIGHBOUR.retransmitMs) return;
    const trustedMs = NEIGHBOUR.reachableMs + this.random.below(30_000);
    const isConfirmed = kind === 'answer' && to !== BROADCAST_MAC;
    host.neighbours.set(text, {
      mac,
      until: isConfirmed ? this.now + trustedMs : Math.max(until, this.now + 5000),
      answeredAt: isConfirmed ? this.now : answeredAt,
    });
    for (const frame of queue) this.send(host, frame, mac);
  }

  /** An IP packet needs its destination's MAC, for which the kernel asks by ARP. */
  #route(host, destination, frame) {
    const entry = host.neighbours.get(destination.text) ?? { until: 0 };
    host.neighbours.set(destination.text, entry);
    if (this.now >= entry.until) {
      entry.probes = (entry.probes ?? 0) + 1;
      if (entry.probes > NEIGHBOUR.probes) entry.mac = undefined;
      entry.until = this.now + NEIGHBOUR.retransmitMs;
      const address = host.own.find(({ family }) => family === frame.family);
      this.send(host, { family: frame.family, kind: 'question', address, asksFor: destination }, entry.mac);
    }
    if (entry.mac) this.send(host, frame, entry.mac);
    else entry.queue = [...(entry.queue ?? []).slice(-20), frame];
  }
}
