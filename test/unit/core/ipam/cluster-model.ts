// Holds claims as the controller does, and runs the real allocator over them until nothing changes.
import { parseAddress, parsePrefixed } from '../../../../operator/api/values/address.ts';
import { allocate } from '../../../../operator/core/ipam/allocation.ts';
import { AllocationIndex } from '../../../../operator/core/ipam/allocation-index.ts';
import { ClusterNetwork } from '../../../../operator/core/ipam/network.ts';
import { allocatePod } from '../../../../operator/core/podports/pod-allocation.ts';
import { Pools } from '../../../../operator/core/pools/pools.ts';

const NODE = {
  name: 'n1',
  addresses: [parseAddress('192.0.2.5')],
  links: [{ name: 'eth0', addresses: ['192.0.2.5/24', '2001:db8::5/64'].map(parsePrefixed), gateways: [] }],
};

const digest = ({ grants, listeners }) =>
  JSON.stringify([grants.map((grant) => ({ ...grant, address: grant.address.text })), listeners]);

export class Model {
  pools = new Map();
  claims = new Map();
  verdicts = new Map();
  bindingStates = new Map();
  shown = new Map();
  /** The MAC that answers for an address. */
  strangers = new Map();
  /** Nodes that confirm no release. */
  outOfTouch;
  node = structuredClone(NODE);
  podFamilies = ['IPv4'];
  allocations = new AllocationIndex();
  #clock = 0;

  constructor(pools = {}) {
    for (const [name, spec] of Object.entries(pools)) this.pool(name, spec);
  }

  get inventory() {
    const network = new ClusterNetwork([this.node]);
    const namespaceLabels = (name) => ({ team: name });
    return {
      network,
      pools: new Pools([...this.pools.values()], network),
      allocations: this.allocations,
      namespaceLabels,
    };
  }

  #stamp() {
    return String(++this.#clock).padStart(6, '0');
  }

  /** `spec` may be just the addresses; `undefined` deletes the pool. */
  pool(name, spec) {
    const metadata = this.pools.get(name)?.metadata ?? { name, creationTimestamp: this.#stamp() };
    if (spec) this.pools.set(name, { metadata, spec: Array.isArray(spec) ? { addresses: spec } : spec });
    else this.pools.delete(name);
    return this.settle();
  }

  /** Creates or edits a Service's claim. A name may start with a namespace. */
  service(name, { ports = [80], protocol = 'TCP', ...spec } = {}) {
    const listeners = ports.map((port) => ({ name: `${port}`, protocol, port }));
    return this.claim(name, { listeners, backend: { service: name }, ...spec }, true);
  }

  pod(name, spec = {}) {
    return this.claim(name, {
      listeners: [{ name: '7777', protocol: 'UDP', targetPort: 7777 }],
      backend: { pod: name },
      ...spec,
    });
  }

  claim(name, spec, ownsService = false) {
    const key = keyOf(name);
    const stamp = this.#stamp();
    const fresh = {
      key,
      uid: stamp,
      namespace: key.split('/')[0],
      labels: {},
      createdAt: stamp,
      ownsService,
      grants: [],
      listeners: [],
    };
    this.#store({ ...(this.claims.get(key) ?? fresh), spec });
    return this.settle();
  }

  show(name, ...addresses) {
    this.shown.set(keyOf(name), addresses.map(parseAddress));
    this.allocations.setShown(keyOf(name), addresses.map(parseAddress));
    return this;
  }

  external(name, ...addresses) {
    this.allocations.setExternal(keyOf(name), addresses.map(parseAddress));
    return this.settle();
  }

  answer(mac, ...addresses) {
    for (const text of addresses) this.strangers.set(text, mac);
    return this.settle();
  }

  delete(name) {
    this.claims.delete(keyOf(name));
    this.allocations.setClaim(keyOf(name), undefined);
    return this.show(name).settle();
  }

  restart() {
    this.allocations = new AllocationIndex();
    for (const [key, claimState] of [...this.claims].reverse()) this.allocations.setClaim(key, claimState);
    for (const [text, bindingState] of this.bindingStates)
      this.allocations.setBindingState(parseAddress(text), bindingState);
    for (const [key, addresses] of this.shown) this.allocations.setShown(key, addresses);
    return this.settle();
  }

  addresses(name) {
    return this.claims.get(keyOf(name)).grants.map(({ address }) => address.text);
  }

  ports(name) {
    return this.claims.get(keyOf(name)).listeners.map(({ port }) => port);
  }

  verdict(name) {
    return this.verdicts.get(keyOf(name));
  }

  /** The addresses and the reason of a claim, as one line. */
  outcome(name) {
    return [...this.addresses(name), this.verdict(name).reason].join(' ');
  }

  settle() {
    const { inventory } = this;
    for (let pass = 0; pass < 20; pass++) {
      let changed = this.#sweep();
      for (const claimState of this.claims.values()) {
        const facts = { families: this.podFamilies, errors: [], published: { addresses: [], ports: new Map() } };
        const { grants, listeners, verdict } = claimState.spec.backend?.pod
          ? allocatePod(claimState, facts, inventory)
          : allocate(claimState, [], inventory);
        const next = {
          ...claimState,
          grants,
          listeners: listeners.map((listener) => ({ ...listener, unconfirmed: undefined })),
        };
        this.verdicts.set(claimState.key, verdict);
        if (digest(next) === digest(claimState)) continue;
        this.#store(next);
        if (claimState.ownsService && grants.length > 0) this.show(claimState.key, ...this.addresses(claimState.key));
        this.#sweep();
        changed = true;
      }
      if (!changed) return this;
    }
    throw new Error('the allocation never settles');
  }

  #store(claimState) {
    this.claims.set(claimState.key, claimState);
    this.allocations.setClaim(claimState.key, claimState);
  }

  #sweep() {
    const before = this.bindingStates.size;
    const granted = [...this.claims.values()].flatMap(({ grants }) => grants.map(({ address }) => address.text));
    for (const text of new Set([...this.bindingStates.keys(), ...granted])) {
      const [first] = this.allocations.claimsOn(parseAddress(text));
      const pool = first?.grants.find(({ address }) => address.text === text).pool;
      const owner = !first || first.spec.backend?.pod ? undefined : { key: first.key, uid: first.uid };
      const bindingState = first
        ? { pool, owner, occupant: this.strangers.get(text) }
        : this.outOfTouch && { ...this.bindingStates.get(text), awaits: this.outOfTouch };
      if (bindingState) this.bindingStates.set(text, bindingState);
      else this.bindingStates.delete(text);
      this.allocations.setBindingState(parseAddress(text), bindingState);
    }
    return this.bindingStates.size !== before;
  }
}

const keyOf = (name) => (name.includes('/') ? name : `default/${name}`);
