/** In seconds, as BIRD takes them. */
export const SESSION_SECONDS = {
  // Without BFD, this is how long a dead node still draws traffic. Routers accept it, and send keepalives to match.
  hold: 9,
  // With BIRD's own defaults, a route would come back only a minute after a short outage.
  connect: 2,
  // Time for a new pod of BIRD to start. An uninstalled node's guard outlasts it.
  restart: 30,
  // After a restart BIRD sends nothing until all routers have answered, or it has waited this long for them.
  recovery: 4,
} as const;

export const BFD_DEFAULTS = { intervalMs: 300, multiplier: 3 } as const;

/** The kernel removes an expired address up to this late, and only then does BIRD withdraw the routes. */
export const ANCHOR_SLACK_SECONDS = 3;

export const SPEAKER_MS = {
  /** How often BIRD is asked for the state of its sessions. */
  poll: 1000,
  /** How often the node's addresses and neighbours are read again, and how often while a session is not up. */
  resolve: 10_000,
  resolveWhileDown: 1500,
  /** How long BFD may take to come up in a new session, before that counts as a fault. */
  bfdStart: 5000,
  /** The longest wait for BIRD, which may delay other addresses. BIRD reads 10,000 routes in a tenth of this. */
  answer: 1000,
} as const;

/** Secrets are not watched, so a new password takes effect within this time. */
export const PASSWORD_MS = 5000;
