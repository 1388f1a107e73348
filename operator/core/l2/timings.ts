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
  // Ten probes: with 5% of frames lost each way, ten misses in a row happen about once in 20 years.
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

/** A pool's `failoverAfter`. The least leaves each of ten probes 3 ms, which is still ten round trips of a LAN. */
export const FAILOVER_AFTER_MS = { least: 30, most: 60_000 } as const;

/** The first standby probes at this share of a pool's `failoverAfter`, if that is more often than `probeMs`. */
export const PROBE_SHARE = 1 / 2;

/** Timers may fire this early. */
export const TIMER_SLACK_MS = 1;

/** Counts of probes, at `retryMs` each. */
export const PROBES = {
  /** The least silence that moves an address. Where less time is allowed than these take, they are sent faster. */
  failover: 10,
  /** The least evidence on which an address is added: a holder's own repair, or the rest of a silent holder's. */
  confirm: 3,
  /** What each later standby waits more, at least: time for the one before it to add a thousand addresses. */
  perRank: 30,
  /** A stranger may answer from a process rather than a kernel, so its silence must last this many times longer. */
  strangerFactor: 3,
  /** The most that a late round sends for one address, so a failover never takes fewer than two rounds of probes. */
  catchUp: 5,
  /** Unanswered probes that end a conflict. */
  conflict: 5,
} as const;

/** How many of a silent holder's addresses start to fail over in each round. A free core adds about as many in that time. */
export const ADDRESSES_PER_ROUND = 64;

/** Counts of beats, at `probeMs` each. */
export const BEATS = {
  /** A standby probes at every beat, so a holder that has missed it for this long asks after it. */
  missed: 2,
  /** Silence that counts as a separation. It is no longer than a failover takes. */
  parted: 3,
  /** How often a holder asks each standby whether it too has an address, with no cause for doubt. */
  audit: 20,
  /** How often a holder asks everybody about one of its addresses. Every machine of the segment has to read that. */
  strangers: 40,
  /** Silence after which the gateway has left a probe unanswered too. */
  deaf: 2,
  /** For this long a new link's gateway is asked at each audit, to learn whether it answers probes at all. */
  greeting: 100,
} as const;

/** The watch over backend nodes. */
export const MONITOR = {
  /** How many nodes each node probes at every beat, so the work is the same in a cluster of any size. */
  successors: 3,
  /** Of the probes for a missing node, these go to everybody. Three misses in a row are rare on a lossy link too. */
  broadcastEvery: 3,
  /** The same for an evicted node: once a second. */
  broadcastWhileSilent: 20,
  /** A node keeps its flows if it returns within this time. TCP rides out such a pause with three retransmissions. */
  settleMs: 2000,
} as const;

/** Counts of probes to a stranger, one at each audit. */
export const STRANGERS = {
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
  /** Conflicts surface just after a partition heals, so a node still counts as alone for this long. */
  alone: 1000,
  /** A holder answers a stranger's announcements no more often than this, as RFC 5227 says. */
  defend: 10_000,
  /** The pause after the kernel refused an address. */
  failedAdd: 1000,
} as const;

export function timingProblem(timings: Timings): string | undefined {
  if (timings.retryMs > timings.probeMs) return '--retry-ms must not exceed --probe-ms';
  if (timings.failoverMs < 5 * timings.retryMs) return '--failover-ms must be at least five times --retry-ms';
  if (timings.insistMs < 2 * timings.yieldMs) return '--insist-ms must be at least twice --yield-ms';
  return timings.lifetimeSeconds < 6 ? '--lifetime-seconds must be at least 6' : undefined;
}
