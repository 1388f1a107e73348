/** What the node should serve, whichever source says so. */
import type { Link, SecondLinkReport } from '../../api/agent-report.ts';
import type { Announce, PeerSpec, Routing } from '../../api/bgp.ts';
import type { PortSlice } from '../../api/binding.ts';
import type { ClaimRules } from '../../api/claim.ts';
import type { Labels } from '../../api/kubernetes.ts';
import type { Address } from '../../api/values/address.ts';
import { same } from '../../lib/same.ts';
import { TrackedMap } from '../../lib/tracked-map.ts';

/** An address, and the nodes that should hold it. */
export interface Vip {
  address: Address;
  /** The VipBinding's UID. Epochs count within it. */
  id: string;
  prefixLength: number;
  interface?: string;
  gateway?: string;
  offSubnet?: boolean;
  ping?: boolean;
  announce?: Announce;
  routing?: Routing;
  /** A static agent holds it, and this one only serves ports on it. */
  isStatic?: boolean;
  egress?: PortSlice[];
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
}

/** A BgpPeer. */
export interface Router {
  uid?: string;
  spec: PeerSpec;
  password?: string;
}

/** The one key of `self`. */
export const OWN_NODE = 'node';

/** VIPs go by their address, a claim's rules by `entryKey` or by its name, and peers and routers by their name. */
export interface Values {
  vips: Vip;
  claims: ClaimRules;
  peers: Peer;
  routers: Router;
  self: OwnNode;
}

export type Contents = { [K in keyof Values]: Map<string, Values[K]> };
/** `undefined` is a deletion. */
export type Changes = { [K in keyof Values]: Map<string, Values[K] | undefined> };

/** The versions of the VipBindings and of the pages. They are zero unless the source is the API server. */
export interface Versions {
  bindings: bigint;
  pages: bigint;
}

export const NO_VERSIONS: Versions = { bindings: 0n, pages: 0n };
export const KINDS = ['vips', 'claims', 'peers', 'routers', 'self'] as const;

export const noContents = (): Contents => ({
  vips: new Map(),
  claims: new Map(),
  peers: new Map(),
  routers: new Map(),
  self: new Map(),
});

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
    peers: new TrackedMap(),
    routers: new TrackedMap(),
    self: new TrackedMap(),
  };
  #versions?: () => Versions;

  /** Whether some source has given all that it knows. Until then, a missing key means nothing. */
  get isComplete(): boolean {
    return !!this.#versions;
  }

  /** How far the source has got, if the node has taken every change. */
  get takenVersions(): Versions | undefined {
    return KINDS.some((kind) => this.#maps[kind].hasChanges) ? undefined : this.#versions?.();
  }

  get contents(): { [K in keyof Values]: ReadonlyMap<string, Values[K]> } {
    return this.#maps;
  }

  set<K extends keyof Values>(kind: K, key: string, value: Values[K] | undefined): void {
    const map = this.#maps[kind];
    const before = map.get(key);
    if (same(value, before)) return;
    if (value) map.set(key, value);
    else map.delete(key);
    if (kind === 'vips') this.listener?.onVip(value as Vip | undefined, before as Vip | undefined);
    this.#touch();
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
