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
  // Ten rounds, with 35 heartbeats. With 30% of frames lost each way, all are lost about once in 25 years.
  failoverMs: 100,
  // Long enough for a holder that was alone to give way first.
  yieldMs: 200,
  // Long enough for the other holder to wait, probe and let go.
  insistMs: 500,
  // Renewed every third of this, so an agent may be away for 20 s without losing an address.
  lifetimeSeconds: 30,
};

export const renewMs = ({ lifetimeSeconds }: Timings): number => (lifetimeSeconds * 1000) / 3;

/** Rules outlive the addresses that they guard, and are still gone a minute after an uninstall. */
export const guardSeconds = ({ lifetimeSeconds }: Timings): number => Math.ceil(lifetimeSeconds * 1.5);

/** A pool's `failoverAfter`. The least leaves each of ten rounds 3 ms, which is still ten round trips of a LAN. */
export const FAILOVER_AFTER_MS = { least: 30, most: 60_000 } as const;

/** The first standby sends heartbeats at this share of a pool's `failoverAfter`, if that is more often than `probeMs`. */
export const PROBE_SHARE = 1 / 2;

/** Timers may fire this early. */
export const TIMER_SLACK_MS = 1;

/** Counts of rounds, at `retryMs` each. */
export const ROUNDS = {
  /** The least silence that moves an address. Where less time is allowed than these take, they are shorter. */
  failover: 10,
  /** The last rounds of a silence. They are all that a holder's own repair takes, or a silence that others have shown. */
  confirm: 3,
  /** How long before those the watcher starts to ask its witnesses. */
  witnesses: 5,
  /** What each later standby waits more, at least: time for the one before it to add a thousand addresses. */
  perRank: 30,
  /** The most that a late round makes up for, so a failover never takes fewer than two. */
  catchUp: 5,
  /** Silence that ends a conflict. */
  conflict: 5,
} as const;

export const HEARTBEATS = {
  /** Each round of a silence has twice the heartbeats of the one before, up to this many. */
  mostCopies: 4,
  /** Every so many rounds, one goes to everybody, as the address may be at another MAC by now. */
  broadcastEvery: 3,
  /** The weight of one heartbeat in the running average of losses. */
  lossWeight: 1 / 64,
  /** A path that loses more than this share of round trips is lossy. 5% each way is far below it, and 30% one way above. */
  lossyAbove: 0.2,
  /** How many other nodes are asked whether this node's own link works. */
  witnesses: 3,
} as const;

/** The watch over those who answer no heartbeat, and the search for other machines with an address. */
export const ARP = {
  /** A link has one turn in this time, for one frame. Holders and watchers have the turns alternately. */
  turnMs: 1000,
  /** Unanswered questions after which such a machine is silent, and the time between them. */
  retries: 8,
  retryMs: 200,
  /** Unanswered probes after which an address is free. */
  freeProbes: 4,
} as const;

/** How many of a silent holder's addresses start to fail over in each round. A free core adds about as many in that time. */
export const ADDRESSES_PER_ROUND = 64;

/** Counts of beats, at `probeMs` each. */
export const BEATS = {
  /** A standby sends a heartbeat at every beat, so a holder that has missed it for this long asks after it. */
  missed: 2,
  /** Silence that counts as a separation. It is no longer than a failover takes. */
  parted: 3,
  /** How often a node asks its witnesses, and a holder asks each standby whether it too has an address. */
  audit: 20,
  /** For this long a new link's gateway is asked at each audit, to learn how it answers. */
  greeting: 100,
  /** How often it is asked after that, if it has answered no ping. */
  greetingAgain: 1200,
} as const;

/** The watch over backend nodes. */
export const MONITOR = {
  /** How many nodes each node watches, so the work is the same in a cluster of any size. */
  successors: 3,
  /** How often it checks one more. Each first contact costs an ARP exchange. */
  spotCheckMs: 10_000,
  /** How often a watcher tells everybody again that a node is silent. */
  findingEveryMs: 1000,
  /** The others ask such a node themselves once they have not been told for this long. */
  findingLastsMs: 3500,
  /** A node keeps its flows if it returns within this time. TCP rides out such a pause with three retransmissions. */
  settleMs: 2000,
} as const;

/** Counts of probes to a machine outside the cluster that answers for a held address. */
export const FOREIGN_HOSTS = {
  /** Answers before it is reported. A node's new MAC reaches the others well within that time. */
  confirm: 3,
  /** Unanswered probes after which it has gone. */
  gone: 3,
} as const;

export const WAITS_MS = {
  /** An announcement is repeated, as frames get lost. */
  announcements: [0, 50, 200, 1000],
  /** A router that polices ARP drops most of a burst. Each address is announced again between one and two times each of these. */
  reminders: [2000, 4000, 8000, 16_000],
  /** Standbys leave a new address to its intended holder, whose agent may be a little behind theirs. */
  newAddress: 2000,
  /** After a planned takeover the previous holder still answers, until it learns of the move or loses the conflict. */
  takeover: 2000,
  /** How long a holder waits for its successor before it reports that it still has the address. */
  handover: 5000,
  /** A node still counts as alone for this long. Conflicts surface in it, and other kernels take up to 1 s to find its MAC again. */
  alone: 1200,
  /** For this long a takeover, or the return of a holder, counts in a conflict. */
  fresh: 2000,
  /** A client takes the first answer to its question. The announcement that corrects it must come after all of them. */
  correction: 20,
  /** What a silence must last longer on a lossy path. The other kernel may have lost its ARP exchange, and repeats that once a second. */
  lossyPatience: 3000,
  /** A path counts as lossy for this long after its losses were last high. */
  lossy: 30_000,
  /** A router answers the test for proxy ARP within this time. */
  proxyTest: 300,
  /** How long it is believed that a machine does, or does not, answer ARP for others. */
  proxy: 600_000,
  noProxy: 30_000,
  /** A node counts as watched by ARP for this long after its last answer. */
  arpOnly: 120_000,
  /** A holder answers a stranger's announcements no more often than this, as RFC 5227 says. */
  defend: 10_000,
  /** The pause after the kernel refused an address. Another load balancer on the node may be just letting go of it. */
  failedAdd: 300,
} as const;

export function timingProblem(timings: Timings): string | undefined {
  if (timings.retryMs > timings.probeMs) return '--retry-ms must not exceed --probe-ms';
  if (timings.failoverMs < 5 * timings.retryMs) return '--failover-ms must be at least five times --retry-ms';
  if (timings.insistMs < 2 * timings.yieldMs) return '--insist-ms must be at least twice --yield-ms';
  return timings.lifetimeSeconds < 6 ? '--lifetime-seconds must be at least 6' : undefined;
}
