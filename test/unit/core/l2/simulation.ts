// A LAN of nodes that run the real ownership machine and the real placement, on simulated time, frames and kernels.
import { byFamily } from '../../../../operator/agent/derived/heartbeat-addresses.ts';
import { addressOf } from '../../../../operator/api/values/address.ts';
import { Ownership } from '../../../../operator/core/l2/ownership.ts';
import { place } from '../../../../operator/core/placement/placement.ts';
import { DEFAULT_TIMINGS } from '../../../../operator/core/l2/timings.ts';
import { LINK, Wire } from './wire.ts';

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

const LIFETIME_MS = DEFAULT_TIMINGS.lifetimeSeconds * 1000;

const ownAddresses = (host) => [
  addressOf('IPv4', 0xc6120000n + BigInt(host)),
  addressOf('IPv6', (0x20010db80001n << 80n) + BigInt(host)),
];

export class Simulation extends Wire {
  apiUp = true;
  /** Every address that a kernel gained: `{ at, node, address }`. */
  takes = [];
  /** Every time that a node has evicted another: `{ at, node, peer }`. */
  evictions = [];

  /** `pool` has the settings of every address. With `backendFamilies`, the nodes watch each other too. */
  constructor({ seed, nodes, vips, gateway = true, backendFamilies = [], timings = DEFAULT_TIMINGS, ...pool }) {
    super(seeded(seed));
    Object.assign(this, { timings, backendFamilies, pool });
    this.gateway = gateway
      ? this.plug({ mac: 'gateway', own: ownAddresses(1), ignoresPings: gateway === 'without ping' })
      : undefined;
    this.nodes = Array.from({ length: nodes }, (_, index) =>
      this.plug({
        name: `n${String(index).padStart(String(nodes - 1).length, '0')}`,
        mac: `02:00:00:00:${(16 + this.random.below(200)).toString(16)}:${index}`,
        own: ownAddresses(10 + index),
        isNode: true,
        memory: { obeyed: new Map(), answerers: new Set() },
        view: [],
        pausedUntil: 0,
        staleUntil: 0,
      }),
    );
    this.bindings = [];
    for (let count = 0; count < vips; count++) this.addBinding();
    for (const node of this.nodes) this.startAgent(node);
  }

  addBinding() {
    const index = this.bindings.length;
    const address =
      index % 3 === 2
        ? addressOf('IPv6', (0x20010db8n << 96n) + BigInt(index))
        : addressOf('IPv4', 0x0a000000n + BigInt(index));
    // The last is the oldest.
    this.bindings.push({ address, nodes: [], epoch: 0, createdAt: -index });
    return this.bindings.at(-1);
  }

  /** A machine outside the cluster that has the address. */
  addForeignHost(address, mac = '02:00:00:00:00:aa') {
    return this.plug({ mac, own: [address] });
  }

  named(name) {
    return this.nodes.find((node) => node.name === name);
  }

  /** Has every node note the frames that it sends from now on, its kernel's included. */
  record() {
    for (const node of this.nodes) node.sent = [];
  }

  setForwarding(node, isOn) {
    node.forwardingOff = !isOn;
    this.reconfigure(node);
  }

  holdersOf(binding) {
    return this.nodes.filter((node) => this.has(node, binding.address.text));
  }

  startAgent(node) {
    node.machine = new Ownership(node.name, this.timings, node.memory);
    Object.assign(node, { leftovers: new Set(node.kernel.keys()), held: new Map(), inbox: [], evicted: new Set() });
    this.reconfigure(node);
  }

  stopAgent(node) {
    node.machine = undefined;
  }

  /** Tells one node alone that it is to hold a new address. */
  assignNew(address, node) {
    node.view = [...node.view, { address, id: address.text, link: LINK, nodes: [node.name], epoch: 0 }];
    this.reconfigure(node);
  }

  run(ms, watch) {
    for (const end = this.now + ms; this.now < end; this.now++) {
      this.deliverDue();
      for (const node of this.nodes) if (node.machine && this.now >= node.pausedUntil) this.#step(node);
      if (this.apiUp && this.now % 100 === 0) this.#control();
      watch?.();
    }
  }

  #step(node) {
    const { machine } = node;
    if (this.now < machine.dueAt) return;
    for (const frame of node.inbox.splice(0)) machine.hear(frame, this.now);
    for (const [text, address] of node.held) {
      if (this.has(node, text)) node.kernel.set(text, this.now + LIFETIME_MS);
      else if (node.held.delete(text)) machine.missing(address, LINK, 'removed', this.now);
    }
    machine.tick(this.now);
    this.#act(node);
  }

  #act(node) {
    const { machine } = node;
    for (const action of machine.takeActions()) {
      const { address } = action;
      if (['probe', 'ask', 'announce', 'heartbeat', 'ping'].includes(action.do)) this.carryOut(node, action);
      if (action.do === 'peer') node.evicted[action.isSilent ? 'add' : 'delete'](action.node);
      if (action.isSilent) this.evictions.push({ at: this.now, node, peer: action.node });
      if (action.do !== 'add' && action.do !== 'remove') continue;
      if (action.do === 'remove') node.held.delete(address.text);
      // Changes reach the kernel in order, a few milliseconds later.
      node.busyUntil = Math.max(node.busyUntil ?? 0, this.now + 3 + this.random.below(8));
      this.later(node.busyUntil - this.now, () => {
        if (action.do === 'remove') {
          node.kernel.delete(address.text);
          node.held.delete(address.text);
          if (action.thenTell) this.carryOut(node, { do: 'announce', address, to: action.thenTell });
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

  /** Gives a node's machine its view, and the `others` as its neighbours. */
  reconfigure(node, others = this.nodes.filter((other) => other !== node)) {
    const neighbourOf = ({ mac, own }) => ({ mac, heartbeatAt: byFamily(own), arpAt: byFamily(own) });
    const neighbours = {
      mac: node.mac,
      ownAddresses: node.own,
      subnetEnds: [...ownAddresses(0), ...ownAddresses(0xffff)],
      gateways: this.gateway?.own ?? [],
      nodeByMac: new Map(others.map(({ mac, name }) => [mac, name])),
      nodes: new Map(others.map((other) => [other.name, neighbourOf(other)])),
      backendFamilies: this.backendFamilies,
    };
    const assignments = node.view.map((each) => ({ ...each, cannotForward: node.forwardingOff }));
    const isPresent = (address) =>
      node.leftovers.delete(address.text) && this.has(node, address.text) && !!node.held.set(address.text, address);
    node.machine.configure({ assignments, neighbours: new Map([[LINK, neighbours]]), isPresent }, this.now);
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
        !node.dropsIp &&
        this.now >= Math.max(node.pausedUntil, node.staleUntil),
    );
    const links = [{ name: 'eth0', carrier: true, addresses: [], gateways: [] }];
    const candidates = this.nodes.map(({ name, agent = 'live' }) => ({ name, labels: {}, agent, links }));
    const load = (name) => this.bindings.filter(({ nodes }) => nodes[0] === name).length;
    for (const binding of this.bindings) {
      for (const { name, machine } of inTouch) {
        const role = machine.roleOf(binding.address.text, this.now);
        const unopposed = !binding.reported || binding.reported.node === name || binding.reported.epoch < role.epoch;
        if (role.isSettled && role.epoch === binding.epoch && (unopposed || role.hearsOthers))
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
      ...this.pool,
    }));
    const digest = view.map(({ nodes, epoch, reportedEpoch }) => [nodes, epoch, reportedEpoch]).join();
    for (const node of inTouch.filter((each) => each.digest !== digest)) {
      Object.assign(node, { view, digest });
      this.reconfigure(node);
    }
  }
}
