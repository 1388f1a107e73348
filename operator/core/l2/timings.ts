/** The timings that an administrator may set. */
export interface Timings {
  probeMs: number;
  retryMs: number;
  failoverMs: number;
  yieldMs: number;
  insistMs: number;
  lifetimeSeconds: number;
}

export const DEFAULT_TIMINGS: Timings = {
  // Half of this is added to every failover, and 20 frames a second cost nothing.
  probeMs: 50,
  // Far above a LAN's round trip, so that a missing answer means something.
  retryMs: 10,
  // Ten rounds, with 35 heartbeats. With 30% of frames lost each way, all 35 are lost about once in 25 years.
  failoverMs: 100,
  // Long enough for a holder that was cut off to yield first.
  yieldMs: 200,
  // Long enough for the other holder to wait, probe and let go.
  insistMs: 500,
  // An address is renewed every third of this, so an agent may be down for 20 s without losing it.
  lifetimeSeconds: 30,
};

export const renewMs = ({ lifetimeSeconds }: Timings): number => (lifetimeSeconds * 1000) / 3;

/** The guard's lifetime. It outlives the addresses, and is still gone a minute after an uninstall. */
export const guardSeconds = ({ lifetimeSeconds }: Timings): number => Math.ceil(lifetimeSeconds * 1.5);

/** The limits of a pool's `failoverAfter`. The least gives each of ten rounds 3 ms, still ten round trips of a LAN. */
export const FAILOVER_AFTER_MS = { least: 30, most: 60_000 } as const;

/** The first standby sends heartbeats at this share of `failoverAfter`, if that is more often than `probeMs`. */
export const PROBE_SHARE = 1 / 2;

/** Timers may fire this early. */
export const TIMER_SLACK_MS = 1;

/** Counts of rounds. A round is one retry of whatever is unanswered, every `retryMs`. */
export const ROUNDS = {
  /** The fewest unanswered rounds that move an address. Rounds get shorter if a pool allows less time. */
  failover: 10,
  /** The last rounds before a failover. They alone suffice to restore a removed address, or to confirm a finding. */
  confirm: 3,
  /** How many rounds before the `confirm` rounds a watcher starts to ask its witnesses. */
  witnesses: 5,
  /** The least that each later standby waits longer: time for the one before it to add a thousand addresses. */
  perRank: 30,
  /** The most rounds that one late tick makes up for, so a failover never takes fewer than two ticks. */
  catchUp: 5,
  /** Unanswered rounds that end a conflict. */
  conflict: 5,
} as const;

export const HEARTBEATS = {
  /** Each unanswered round doubles the number of heartbeats in the next, up to this many. */
  mostCopies: 4,
  /** Every this many rounds a heartbeat is also broadcast, as the address may be at another MAC by now. */
  broadcastEvery: 3,
  /** The weight of one heartbeat in the running average of losses. */
  lossWeight: 1 / 64,
  /** A path that loses more than this share of round trips is lossy. 5% loss each way is not, and 30% one way is. */
  lossyAbove: 0.2,
  /** How many other nodes are asked whether this node's own link works. */
  witnesses: 3,
} as const;

/** Timings for watching machines that answer no heartbeat, and for finding other machines with an address. */
export const ARP = {
  /** A link sends one routine ARP frame in this time. Holders and watchers take these turns alternately. */
  turnMs: 1000,
  /** Unanswered ARP requests after which a machine counts as silent, and the time between them. */
  retries: 8,
  retryMs: 200,
  /** Unanswered probes after which an address is free. */
  freeProbes: 4,
} as const;

/** How many of a silent holder's addresses start to fail over per round: about what an idle core adds in one. */
export const ADDRESSES_PER_ROUND = 64;

/** Counts of beats. A beat is one routine heartbeat interval, `probeMs`. */
export const BEATS = {
  /** A standby sends a heartbeat at every beat. A holder that has had none for this long sends it one. */
  missed: 2,
  /** Beats with no reply after which a node counts as cut off. It is no longer than a failover takes. */
  parted: 3,
  /** How often a node asks its witnesses, and a holder asks each standby whether it too has an address. */
  audit: 20,
  /** For this long a new link's gateway is asked at each audit, to learn whether it answers pings. */
  greeting: 100,
  /** How often the gateway is asked after that, if it has answered no ping. */
  greetingAgain: 1200,
} as const;

/** Settings for watching backend nodes. */
export const MONITOR = {
  /** How many nodes each node watches, so the work is the same in a cluster of any size. */
  successors: 3,
  /** How often a node checks one that it does not watch. Each first contact costs an ARP exchange. */
  spotCheckMs: 10_000,
  /** How often a watcher broadcasts again that a node is silent. */
  findingEveryMs: 1000,
  /** A finding expires after this time, and the other nodes then ask the silent node themselves. */
  findingLastsMs: 3500,
  /** A node keeps its flows if it returns within this time. TCP rides out such a pause with three retransmissions. */
  settleMs: 2000,
} as const;

/** Counts of probes to a machine outside the cluster that answers for a held address. */
export const FOREIGN_HOSTS = {
  /** Replies before the machine is reported. A node's new MAC reaches the other nodes well within that time. */
  confirm: 3,
  /** Unanswered probes after which the machine counts as gone. */
  gone: 3,
} as const;

export const WAITS_MS = {
  /** The delays of an announcement and its repeats, as frames get lost. */
  announcements: [0, 50, 200, 1000],
  /** Later repeats, as a router that polices ARP drops most of a burst. Jitter makes each delay up to twice as long. */
  reminders: [2000, 4000, 8000, 16_000],
  /** How long standbys leave a new address to its intended holder, whose agent may be a little behind theirs. */
  newAddress: 2000,
  /** How long the old holder may still answer after a planned move, until it learns of it or loses the conflict. */
  takeover: 2000,
  /** How long a holder waits for its successor before it reports that it still has the address. */
  handover: 5000,
  /**
   * How long a node still counts as cut off. Conflicts surface meanwhile, and other kernels take up to 1 s to resolve
   * its MAC again.
   */
  alone: 1200,
  /**
   * How long another kernel surely keeps the MAC of a node that is out of reach. It drops the MAC after three unanswered
   * requests, a second apart, and answers none of that node's heartbeats until it has the MAC again.
   */
  macKept: 2000,
  /** How long a takeover, or the return of the previous holder, counts as recent in a conflict. */
  fresh: 2000,
  /**
   * The delay of the announcement that corrects a client's ARP cache. It must follow all replies to the client's
   * request, as the client takes the first.
   */
  correction: 20,
  /** The extra wait on a lossy path. The other kernel may have lost an ARP exchange, and retries once a second. */
  lossyPatience: 3000,
  /** A path counts as lossy for this long after its losses were last high. */
  lossy: 30_000,
  /** A router answers the test for proxy ARP within this time. */
  proxyTest: 300,
  /** How long a test's result stands: `proxy` if the machine does proxy ARP, and `noProxy` if it does not. */
  proxy: 600_000,
  noProxy: 30_000,
  /** A node counts as watched by ARP for this long after its last answer. */
  arpOnly: 120_000,
  /** A holder defends an address against a foreign machine no more often than this, as RFC 5227 says. */
  defend: 10_000,
  /** The pause after the kernel refused an address. Another load balancer on the node may be about to remove it. */
  failedAdd: 300,
} as const;

export function timingProblem(timings: Timings): string | undefined {
  if (timings.retryMs > timings.probeMs) return '--retry-ms must not exceed --probe-ms';
  if (timings.failoverMs < 5 * timings.retryMs) return '--failover-ms must be at least five times --retry-ms';
  if (timings.insistMs < 2 * timings.yieldMs) return '--insist-ms must be at least twice --yield-ms';
  return timings.lifetimeSeconds < 6 ? '--lifetime-seconds must be at least 6' : undefined;
}
