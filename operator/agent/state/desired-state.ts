/** What the node should serve, whichever source says so. */
import type { Link, SecondLinkReport } from '../../api/agent-report.ts';
import type { Announce, PeerSpec, Routing } from '../../api/bgp.ts';
import type { PortSlice } from '../../api/binding.ts';
import type { ClaimRules, Socket } from '../../api/claim.ts';
import type { DenyPageSpec } from '../../api/deny-page.ts';
import type { Labels } from '../../api/kubernetes.ts';
import type { Address } from '../../api/values/address.ts';
import type { CiliumTraits } from '../../core/forwarding/cilium.ts';
import type { NodeFaults } from '../../core/forwarding/backend-faults.ts';
import { same } from '../../lib/same.ts';
import { TrackedMap } from '../../lib/tracked-map.ts';

/** An address, and the nodes that should hold it. */
export interface Vip {
  address: Address;
  /** The VipBinding's UID. Epochs count within it. */
  id: string;
  prefixLength: number;
  /** The pool whose deny lists apply to the address. */
  pool?: string;
  interface?: string;
  gateway?: string;
  offSubnet?: boolean;
  ping?: boolean;
  announce?: Announce;
  routing?: Routing;
  /** A static agent holds the address, and this agent only serves ports on it. */
  isStatic?: boolean;
  egress?: PortSlice[];
  /** The destinations and next hops that egress leaves alone. */
  inside?: string[];
  /** The intended holder, then the standbys. */
  nodes: string[];
  epoch: number;
  /** The epoch in the last holder's report. Absent until a node has reported. */
  reportedEpoch?: number;
  /** When the VipBinding was made, in milliseconds. Older addresses fail over first. */
  createdAt?: number;
  failoverMs?: number;
  announcementsPerSecond?: number;
  /**
   * Some node has reported holding the address, or it needs no holder. Otherwise the address may belong to a machine
   * outside the cluster, and no rule may act on it.
   */
  isHeld: boolean;
  released?: boolean;
}

/** Another node. */
export interface PeerNode {
  links: Link[];
  /** Whether the node's HAProxy runs. */
  proxy: boolean;
  /** The node's InternalIPs. */
  addresses?: string[];
  /** The second links on which the node has learned a router. */
  secondLinks?: SecondLinkReport[];
  /** The links on which the network drops the node's frames that have a foreign source address. */
  filteredLinks?: string[];
}

/** What Kubernetes says of this node. */
export interface OwnNode {
  labels: Labels;
  /** The node's InternalIPs. */
  addresses: string[];
  podRanges?: string[];
  /** The node is shutting down or out of service, or its pod network is unavailable. */
  isUnfit?: boolean;
  /** Set if the cluster has Cilium's ConfigMap. */
  cilium?: CiliumTraits;
}

/** A BgpPeer. */
export interface Router {
  uid?: string;
  spec: PeerSpec;
  password?: string;
}

/** A pod of this node, with the addresses that the API server has for it. */
export interface LocalPod {
  /** The pod's UID as the container runtime knows it. Absent in a view saved by a release with record format 2. */
  uid?: string;
  addresses: string[];
}

/** A VIP that a pod's egress traffic is SNATed to. */
export interface EgressSource {
  address: string;
  /** Packets that the pod sends from a socket's `targetPort` leave from that socket's `port`. */
  sockets?: Socket[];
  /** The destinations whose replies the sockets admit. Absent means all. */
  admits?: string[];
}

/** A pod whose connections to the outside leave from a VIP or not at all. */
export interface SelectedPod extends LocalPod {
  /** The destination ranges that egress applies to. Absent means all destinations outside the cluster. */
  to?: string[];
  from: EgressSource[];
  /** The families in which the pod's claim has an address. Absent until it has one. */
  families?: string[];
}

/** The egress state of this node's pods. It is absent in a cluster that does not use egress. */
export interface NodeEgress {
  selected: SelectedPod[];
  others: LocalPod[];
  /** The UIDs of recently deleted selected pods. A force-deleted pod keeps running for a while. */
  deleted?: string[];
}

/** The one key of `self` and of `egress`. */
export const OWN_NODE = 'node';

/**
 * The kinds of value in the desired state. VIPs are keyed by address, and claims by `entryKey` or by name. Deny pages,
 * peers, their faults and routers are keyed by name.
 */
export interface Values {
  vips: Vip;
  claims: ClaimRules;
  denied: DenyPageSpec;
  peers: PeerNode;
  faults: NodeFaults;
  routers: Router;
  self: OwnNode;
  egress: NodeEgress;
}

export type StateContents = { [K in keyof Values]: Map<string, Values[K]> };
/** `undefined` is a deletion. */
export type StateChanges = { [K in keyof Values]: Map<string, Values[K] | undefined> };

/** The resourceVersions of the VipBindings, pages and own pods. They are zero unless the source is the API server. */
export interface StateVersions {
  bindings: bigint;
  pages: bigint;
  pods: bigint;
}

export const NO_VERSIONS: StateVersions = { bindings: 0n, pages: 0n, pods: 0n };
export const KINDS = ['vips', 'claims', 'denied', 'peers', 'faults', 'routers', 'self', 'egress'] as const;

export const noContents = (): StateContents => ({
  vips: new Map(),
  claims: new Map(),
  denied: new Map(),
  peers: new Map(),
  faults: new Map(),
  routers: new Map(),
  self: new Map(),
  egress: new Map(),
});

const AS_RELEASED: Partial<Vip> = { nodes: [], isHeld: false, released: true };

export interface StateListener {
  onChange: () => void;
  /** Called at once, before `onChange`. */
  onVip: (now: Vip | undefined, before: Vip | undefined) => void;
}

/** The desired state. A source writes it key by key, and `NodeSync` takes what has changed. */
export class DesiredState {
  listener?: StateListener;
  readonly #maps: { [K in keyof Values]: TrackedMap<string, Values[K]> } = {
    vips: new TrackedMap(),
    claims: new TrackedMap(),
    denied: new TrackedMap(),
    peers: new TrackedMap(),
    faults: new TrackedMap(),
    routers: new TrackedMap(),
    self: new TrackedMap(),
    egress: new TrackedMap(),
  };
  /** The suspended addresses, each as its source last gave it. */
  readonly #suspended = new Map<string, Vip | undefined>();
  #versions?: () => StateVersions;

  /** Whether some source has given all that it knows. Until then, a missing key means nothing. */
  get isComplete(): boolean {
    return !!this.#versions;
  }

  /** The source's versions. Undefined while `NodeSync` has changes left to take. */
  get takenVersions(): StateVersions | undefined {
    return KINDS.some((kind) => this.#maps[kind].hasChanges) ? undefined : this.#versions?.();
  }

  hasChanged(kind: keyof Values): boolean {
    return this.#maps[kind].hasChanges;
  }

  get contents(): { [K in keyof Values]: ReadonlyMap<string, Values[K]> } {
    return this.#maps;
  }

  set<K extends keyof Values>(kind: K, key: string, given: Values[K] | undefined): void {
    const map = this.#maps[kind];
    const isSuspended = kind === 'vips' && this.#suspended.has(key);
    if (isSuspended) this.#suspended.set(key, given as Vip | undefined);
    const value = isSuspended && given ? { ...given, ...AS_RELEASED } : given;
    const before = map.get(key);
    if (same(value, before)) return;
    if (value) map.set(key, value);
    else map.delete(key);
    if (kind === 'vips') this.listener?.onVip(value as Vip | undefined, before as Vip | undefined);
    this.#touch();
  }

  /** While an address is suspended, the node treats it as released, whatever the source says. */
  suspend(key: string, isSuspended: boolean): void {
    if (isSuspended === this.#suspended.has(key)) return;
    const vip = isSuspended ? this.#maps.vips.get(key) : this.#suspended.get(key);
    if (isSuspended) this.#suspended.set(key, vip);
    else this.#suspended.delete(key);
    this.set('vips', key, vip);
  }

  /** Replaces the whole state. `versions` returns the source's versions at any later moment. */
  replace(contents: StateContents, versions = (): StateVersions => NO_VERSIONS): void {
    for (const kind of KINDS) {
      for (const key of this.#maps[kind].keys()) if (!contents[kind].has(key)) this.set(kind, key, undefined);
      for (const [key, value] of contents[kind]) this.set(kind, key, value);
    }
    if (!this.isComplete || versions() !== NO_VERSIONS) this.#touch();
    this.#versions = versions;
  }

  #touch(): void {
    this.listener?.onChange();
  }

  takeChanges(): StateChanges & { versions: StateVersions } {
    const changes = Object.fromEntries(KINDS.map((kind) => [kind, this.#maps[kind].takeChanges()])) as StateChanges;
    return { ...changes, versions: this.#versions?.() ?? NO_VERSIONS };
  }
}
