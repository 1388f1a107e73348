// A LAN of nodes that run the real ownership machine and the real placement, on simulated time, frames and kernels.
import { addressOf } from '../../../../operator/api/values/address.ts';
import { Ownership } from '../../../../operator/core/l2/ownership.ts';
import { place } from '../../../../operator/core/placement/placement.ts';
import { DEFAULT_TIMINGS } from '../../../../operator/core/l2/timings.ts';

export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (limit) => Math.floor(next() * limit);
  return { next, below, pick: (list) => list[below(list.length)] };
}

export const LINK = 2;
const GATEWAY = addressOf('IPv4', 0xc0000201n);
const LIFETIME_MS = DEFAULT_TIMINGS.lifetimeSeconds * 1000;

export class Simulation {
  now = 0;
  loss = 0;
  mostDelayMs = 1;
  apiUp = true;
  /** Every address that a kernel gained: `{ at, node, address }`. */
  takes = [];
  probes = 0;
  /** A client's neighbour table, which announcements update. */
  client = new Map();
  #due = new Map();

  constructor({ seed, nodes, vips, gateway = true, failoverMs, timings = DEFAULT_TIMINGS }) {
    this.timings = timings;
    this.failoverMs = failoverMs;
    this.random = seeded(seed);
    this.gateway = gateway
      ? { mac: '02:00:00:00:00:fe', side: 0, kernel: new Map([[GATEWAY.text, Infinity]]) }
      : undefined;
    this.strangers = [];
    this.nodes = Array.from({ length: nodes }, (_, index) => ({
      name: `n${index}`,
      mac: `02:00:00:00:${(16 + this.random.below(200)).toString(16)}:0${index}`,
      side: 0,
      kernel: new Map(),
      obeyed: new Map(),
      inbox: [],
      view: [],
      pausedUntil: 0,
      staleUntil: 0,
    }));
    this.bindings = Array.from({ length: vips }, (_, index) => ({
      address:
        index % 3 === 2
          ? addressOf('IPv6', (0x20010db8n << 96n) + BigInt(index))
          : addressOf('IPv4', 0x0a000000n + BigInt(index)),
      nodes: [],
      epoch: 0,
      // The last is the oldest.
      createdAt: -index,
    }));
    for (const node of this.nodes) this.startAgent(node);
  }

  holdersOf(binding) {
    return this.nodes.filter((node) => this.#has(node, binding.address.text));
  }

  startAgent(node) {
    node.machine = new Ownership(node.name, this.timings, new Map(node.obeyed));
    node.leftovers = new Set(node.kernel.keys());
    node.held = new Map();
    node.inbox = [];
    this.#configure(node);
  }

  stopAgent(node) {
    node.obeyed = node.machine?.obeyed ?? node.obeyed;
    node.machine = undefined;
  }

  /** Tells one node alone that it is to hold a new address. */
  assignNew(address, node) {
    node.view = [...node.view, { address, id: address.text, link: LINK, nodes: [node.name], epoch: 0 }];
    this.#configure(node);
  }

  run(ms, watch) {
    for (const end = this.now + ms; this.now < end; this.now++) {
      for (const event of this.#due.get(this.now) ?? []) event();
      this.#due.delete(this.now);
      for (const node of this.nodes) if (node.machine && this.now >= node.pausedUntil) this.#step(node);
      if (this.apiUp && this.now % 100 === 0) this.#control();
      watch?.();
    }
  }

  #has(host, text) {
    return (host.kernel.get(text) ?? 0) > this.now;
  }

  #later(ms, event) {
    const at = this.now + Math.max(1, ms);
    this.#due.set(at, [...(this.#due.get(at) ?? []), event]);
  }

  #step(node) {
    const { machine } = node;
    if (this.now < machine.dueAt) return;
    for (const frame of node.inbox.splice(0)) machine.hear(frame, this.now);
    for (const [text, address] of node.held) {
      if (this.#has(node, text)) node.kernel.set(text, this.now + LIFETIME_MS);
      else if (node.held.delete(text)) machine.missing(address, LINK, 'removed', this.now);
    }
    machine.tick(this.now);
    this.#act(node);
  }

  #act(node) {
    const { machine } = node;
    for (const action of machine.takeActions()) {
      const { address } = action;
      if (action.do === 'probe' || action.do === 'announce')
        this.#send(node, action.do === 'probe' ? 'question' : 'announcement', address, action.to);
      if (action.do !== 'add' && action.do !== 'remove') continue;
      if (action.do === 'remove') node.held.delete(address.text);
      // Changes reach the kernel in order, a few milliseconds later.
      node.busyUntil = Math.max(node.busyUntil ?? 0, this.now + 3 + this.random.below(8));
      this.#later(node.busyUntil - this.now, () => {
        if (action.do === 'remove') {
          node.kernel.delete(address.text);
          node.held.delete(address.text);
          if (action.thenTell) this.#send(node, 'announcement', address, action.thenTell);
          return;
        }
        this.takes.push({ at: this.now, node, address });
        node.kernel.set(address.text, this.now + LIFETIME_MS);
        if (node.machine !== machine) return;
        node.held.set(address.text, address);
        machine.added(address, LINK, this.now);
        this.#act(node);
      });
    }
  }

  #send(from, kind, address, to) {
    if (kind === 'question') this.probes++;
    if (kind === 'question') from.asked?.push({ at: this.now, address });
    from.sent?.push({ at: this.now, kind, address, to });
    const arrives = (side) => !from.mute && side === from.side && this.random.next() >= this.loss;
    if (kind === 'announcement' && !to && arrives(0)) this.client.set(address.text, from);
    for (const host of [...this.nodes, ...this.strangers, ...(this.gateway ? [this.gateway] : [])]) {
      if (host === from || host.deaf || (to && to !== host.mac) || !arrives(host.side)) continue;
      this.#later(1 + this.random.below(this.mostDelayMs), () => {
        if (host.machine)
          host.inbox.push({ link: LINK, mac: from.mac, kind, address: kind === 'question' ? undefined : address });
        // The kernel answers, whatever the agent is doing.
        if (kind === 'question' && this.#has(host, address.text)) this.#send(host, 'answer', address, from.mac);
      });
    }
  }

  #configure(node) {
    const others = this.nodes.filter((other) => other !== node);
    const neighbours = {
      mac: node.mac,
      gateway: this.gateway && GATEWAY,
      nodeByMac: new Map(others.map(({ mac, name }) => [mac, name])),
      macByNode: new Map(others.map(({ mac, name }) => [name, mac])),
    };
    const isPresent = (address) =>
      node.leftovers.delete(address.text) && this.#has(node, address.text) && !!node.held.set(address.text, address);
    node.machine.configure({ assignments: node.view, neighbours: new Map([[LINK, neighbours]]), isPresent }, this.now);
    this.#act(node);
  }

  /** One turn of the API: holders report, the controller places, and agents that are in touch get the result. */
  #control() {
    const inTouch = this.nodes.filter(
      (node) =>
        node.machine &&
        node.side === 0 &&
        !node.deaf &&
        !node.mute &&
        this.now >= Math.max(node.pausedUntil, node.staleUntil),
    );
    const links = [{ name: 'eth0', carrier: true, addresses: [], gateways: [] }];
    const candidates = this.nodes.map(({ name, agent = 'live' }) => ({ name, labels: {}, agent, links }));
    const load = (name) => this.bindings.filter(({ nodes }) => nodes[0] === name).length;
    for (const binding of this.bindings) {
      for (const { name, machine } of inTouch) {
        const role = machine.roleOf(binding.address.text, this.now);
        const unopposed = !binding.reported || binding.reported.node === name || binding.reported.epoch < role.epoch;
        if (role.sure && role.epoch === binding.epoch && (unopposed || role.vouched))
          binding.reported = { node: name, epoch: role.epoch };
      }
      const { nodes, epoch } = place(
        { address: binding.address, interface: 'eth0', local: [] },
        binding,
        candidates,
        load,
      );
      Object.assign(binding, { nodes, epoch, moveTo: undefined });
    }
    const view = this.bindings.map(({ address, nodes, epoch, reported, createdAt }) => ({
      address,
      id: address.text,
      link: LINK,
      nodes,
      epoch,
      reportedEpoch: reported?.epoch,
      createdAt,
      failoverMs: this.failoverMs,
    }));
    const digest = view.map(({ nodes, epoch, reportedEpoch }) => [nodes, epoch, reportedEpoch]).join();
    for (const node of inTouch.filter((each) => each.digest !== digest)) {
      Object.assign(node, { view, digest });
      this.#configure(node);
    }
  }
}
