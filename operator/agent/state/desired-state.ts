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
  /** The pool whose deny lists hold for it. */
  pool?: string;
  interface?: string;
  gateway?: string;
  offSubnet?: boolean;
  ping?: boolean;
  announce?: Announce;
  routing?: Routing;
  /** A static agent holds it, and this one only serves ports on it. */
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
  /** Some node has reported it as held, or it needs no holder. Any other may be a stranger's, and no rule may act on it. */
  isHeld: boolean;
  released?: boolean;
}

/** Another node. */
export interface Peer {
  links: Link[];
  /** Whether its HAProxy runs. */
  proxy: boolean;
  /** Its InternalIPs. */
  addresses?: string[];
  /** Those on which it has learned of a router. */
  secondLinks?: SecondLinkReport[];
}

/** What Kubernetes says of this node. */
export interface OwnNode {
  labels: Labels;
  /** Its InternalIPs. */
  addresses: string[];
  podRanges?: string[];
  /** It is shutting down, or cannot reach the pods. */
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
  /** As the container runtime knows it. A view that format 2 saved has none. */
  uid?: string;
  addresses: string[];
}

/** An address that a pod leaves from. */
export interface EgressSource {
  address: string;
  /** What the pod sends from a `targetPort` leaves from that socket's `port`. */
  sockets?: Socket[];
  /** The destinations whose answers the sockets admit. Absent means all. */
  admits?: string[];
}

/** A pod whose connections to the outside leave from a VIP or not at all. */
export interface SelectedPod extends LocalPod {
  /** Absent means all destinations outside. */
  to?: string[];
  from: EgressSource[];
  /** The families that its claim has an address of. Absent until it has one. */
  families?: string[];
}

/** It exists only while some pod of this node is selected, or lately was until its deletion. */
export interface NodeEgress {
  selected: SelectedPod[];
  others: LocalPod[];
  /** The UIDs of those that were deleted. A pod that is deleted by force runs on for a while. */
  deleted?: string[];
}

/** The one key of `self` and of `egress`. */
export const OWN_NODE = 'node';

/** VIPs go by their address, a claim's rules by `entryKey` or by its name, and deny pages, peers, their faults and routers by their name. */
export interface Values {
  vips: Vip;
  claims: ClaimRules;
  denied: DenyPageSpec;
  peers: Peer;
  faults: NodeFaults;
  routers: Router;
  self: OwnNode;
  egress: NodeEgress;
}

export type Contents = { [K in keyof Values]: Map<string, Values[K]> };
/** `undefined` is a deletion. */
export type Changes = { [K in keyof Values]: Map<string, Values[K] | undefined> };

/** The versions of the VipBindings, the pages and the node's pods. They are zero unless the source is the API server. */
export interface Versions {
  bindings: bigint;
  pages: bigint;
  pods: bigint;
}

export const NO_VERSIONS: Versions = { bindings: 0n, pages: 0n, pods: 0n };
export const KINDS = ['vips', 'claims', 'denied', 'peers', 'faults', 'routers', 'self', 'egress'] as const;

export const noContents = (): Contents => ({
  vips: new Map(),
  claims: new Map(),
  denied: new Map(),
  peers: new Map(),
  faults: new Map(),
  routers: new Map(),
  self: new Map(),
  egress: new Map(),
});

const GIVEN_UP: Partial<Vip> = { nodes: [], isHeld: false, released: true };

export interface StateListener {
  onChange: () => void;
  /** Called at once, before `onChange`. */
  onVip: (now: Vip | undefined, before: Vip | undefined) => void;
}

/** A source writes it key by key, and the node takes what has changed. */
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
  #versions?: () => Versions;

  /** Whether some source has given all that it knows. Until then, a missing key means nothing. */
  get isComplete(): boolean {
    return !!this.#versions;
  }

  /** How far the source has got, if the node has taken every change. */
  get takenVersions(): Versions | undefined {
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
    const value = isSuspended && given ? { ...given, ...GIVEN_UP } : given;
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

  /** Takes all that a source knows. `versions` tells how far the source has got at any later moment. */
  replace(contents: Contents, versions = (): Versions => NO_VERSIONS): void {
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

  takeChanges(): Changes & { versions: Versions } {
    const changes = Object.fromEntries(KINDS.map((kind) => [kind, this.#maps[kind].takeChanges()])) as Changes;
    return { ...changes, versions: this.#versions?.() ?? NO_VERSIONS };
  }
}
