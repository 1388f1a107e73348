import type { SessionReport } from '../../../api/bgp.ts';
import { timestampOf } from '../../../api/conditions.ts';
import { type Family, isLinkLocal } from '../../../api/values/address.ts';
import type { Session } from '../../../core/bgp/session.ts';
import { SPEAKER_MS } from '../../../core/bgp/timings.ts';
import type { BirdState, Observed } from './bird.ts';
import { protocolOf } from './config.ts';
import type { SessionPlan } from './sessions.ts';

const NO_ANSWER = 'no answer; check the address, the password, ttlSecurity and any firewall';

function whyNotCarried(family: Family, { nextHops }: Session, observed: Observed): string | undefined {
  const nextHop = nextHops.get(family);
  if (!nextHop) return `the node has no ${family} next hop`;
  if (!observed.sent.has(family)) return `the router takes no ${family}`;
  if (nextHop.family !== family && observed.lacksNextHop)
    return 'the router takes no IPv4 route with an IPv6 next hop (RFC 8950)';
  return undefined;
}

/** `bird` is BIRD's state, or a message that says why the state is unknown. */
function reportOn({ name: peer, families, session, obstacle }: SessionPlan, bird: BirdState | string): SessionReport {
  if (!session) return { peer, state: 'Down', families, cause: obstacle };
  const noBfd = obstacle ? 'Unavailable' : undefined;
  const observed = typeof bird === 'string' ? undefined : bird.sessions.get(protocolOf(peer));
  if (typeof bird === 'string' || !observed?.isEstablished) {
    const cause = typeof bird === 'string' ? bird : (observed?.error ?? NO_ANSWER);
    return {
      peer,
      state: 'Down',
      families: [...session.nextHops.keys()],
      bfd: session.peer.bfd ? 'Down' : noBfd,
      cause,
    };
  }
  const { text } = session.neighbour;
  const seen = bird.bfd.get(isLinkLocal(session.neighbour) ? `${text}%${session.link}` : text);
  const bfd = session.peer.bfd ? (seen === 'Up' || seen === 'Init' ? seen : 'Down') : noBfd;
  const gaps = families.map((family) => whyNotCarried(family, session, observed));
  const causes = [
    obstacle,
    bfd === 'Down' && 'the router does not answer BFD',
    bfd === 'Init' && "the router does not accept the node's BFD packets; check its filters and its limit of hops",
    ...gaps,
  ];
  const cause = causes.find((each): each is string => !!each);
  const upSince = observed.since ? timestampOf(new Date(observed.since * 1000)) : undefined;
  return { peer, state: 'Established', families: families.filter((_, index) => !gaps[index]), bfd, cause, upSince };
}

interface History {
  last: SessionReport;
  /** When the session went down, if it was established before and BIRD has run ever since. */
  downAt?: number;
  upAt?: number;
}

/** Reports on each session. It remembers outages, as a node that is cut off can report one only afterwards. */
export class SessionReports {
  #histories = new Map<string, History>();

  on(plans: SessionPlan[], bird: BirdState | string): SessionReport[] {
    this.#histories = new Map(
      plans.map((plan) => [plan.name, this.#follow(reportOn(plan, bird), typeof bird !== 'string')]),
    );
    return [...this.#histories.values()].map(({ last }) => last);
  }

  #follow(report: SessionReport, birdRuns: boolean): History {
    const now = performance.now();
    const { last, downAt, upAt = now } = this.#histories.get(report.peer) ?? {};
    // BIRD's timestamp for the same event can differ by a second from one reply to the next.
    const isSameRun = Math.abs(Date.parse(report.upSince ?? '') - Date.parse(last?.upSince ?? '')) <= 1000;
    const hasFlapped =
      last?.state === 'Established' && birdRuns && (report.state === 'Down' || (!!last.upSince && !isSameRun));
    const flaps = (last?.flaps ?? 0) + Number(hasFlapped) || undefined;
    const next = { ...report, upSince: isSameRun ? last?.upSince : report.upSince, flaps, outage: last?.outage };
    if (report.state === 'Down')
      return { last: next, downAt: birdRuns ? (last?.state === 'Established' ? now : downAt) : undefined };
    const awaitsBfd = report.bfd === 'Down' || report.bfd === 'Init';
    if (last?.state === 'Down' && awaitsBfd && now - upAt < SPEAKER_MS.bfdStart) return { last, downAt, upAt };
    if (downAt !== undefined)
      next.outage = { seconds: Math.round((upAt - downAt) / 1000), endedAt: new Date().toISOString() };
    return { last: next, upAt };
  }
}
