/** What a BgpPeer shows of its validity and its sessions. */
import { type BgpPeer, describeSession, isHealthy, type PeerStatus, type SessionReport } from '../../api/bgp.ts';
import { type Verdict, withConditions } from '../../api/conditions.ts';
import type { Reason } from '../../api/reasons.ts';
import { someOf } from '../../api/values/text.ts';
import { familiesOf, readPeer } from './peer.ts';
import type { Candidate } from '../placement/candidate.ts';
import { matches } from '../placement/selector.ts';

type SessionStatuses = NonNullable<PeerStatus['sessions']>;

const OWN_FAULTS: Reason[] = ['InvalidPeer', 'PasswordUnavailable'];

export interface PeerFacts {
  nodes: readonly Candidate[];
  sessionsOn: (node: string) => SessionReport[];
  /** Why the password cannot be read. */
  noPassword?: string;
  /** The attributes that pools ask for and that this peer's sessions do not carry. */
  notes?: string[];
}

/** The session of each selected node. A node that has never had an agent is not expected to have one. */
function sessionsOf({ metadata, spec }: BgpPeer, { nodes, sessionsOn }: PeerFacts): SessionStatuses {
  return nodes
    .filter(
      ({ name, labels, agent }) => matches(spec.nodeSelector, labels) && (agent === 'live' || sessionsOn(name)[0]),
    )
    .map(({ name: node, agent }) => {
      const { peer, ...reported } = sessionsOn(node).find((each) => each.peer === metadata.name) ?? {};
      if (peer && agent !== 'gone') return { node, ...reported } as SessionStatuses[number];
      const cause = agent === 'gone' ? 'the agent is gone' : 'the agent has not reported it yet';
      return { node, state: 'Down', families: familiesOf(spec), cause };
    });
}

const lineOf = (session: SessionStatuses[number]): string => `${session.node}: ${describeSession(session)}`;

function verdictOn({ spec }: BgpPeer, sessions: SessionStatuses, { noPassword, notes = [] }: PeerFacts): Verdict {
  const peer = readPeer(spec);
  if (Array.isArray(peer)) return { ok: false, reason: 'InvalidPeer', message: someOf(peer) };
  if (noPassword) return { ok: false, reason: 'PasswordUnavailable', message: noPassword };
  if (sessions.length === 0)
    return { ok: false, reason: 'NoNodeSelected', message: 'nodeSelector matches no node that has an agent' };
  const failing = sessions.filter((session) => !isHealthy(session));
  if (failing.length > 0) return { ok: false, reason: 'SessionDown', message: someOf(failing.map(lineOf), 3) };
  const lacking = sessions.filter(({ families }) => families.length < peer.families.length);
  const gaps = lacking.length > 0 ? [someOf(lacking.map(lineOf), 3)] : [];
  // An unnumbered session offers both families by default, even in a single-stack network, so one is enough.
  if (lacking.some(({ families }) => spec.families ?? families.length === 0))
    return { ok: false, reason: 'FamilyNotSent', message: gaps[0]! };
  return { ok: true, reason: 'Established', message: ['every session is up', ...gaps, ...notes].join('; ') };
}

/** Describes the outages that have ended since the last status. Undefined if there are none. */
export function newOutages(now: PeerStatus, before: PeerStatus | undefined): string | undefined {
  const known = new Map(before?.sessions?.map(({ node, outage }) => [node, outage?.endedAt]));
  const lines = (now.sessions ?? []).flatMap(({ node, outage }) =>
    outage && outage.endedAt !== known.get(node) ? `the session of ${node} was down for ${outage.seconds} s` : [],
  );
  return lines.length > 0 ? someOf(lines, 3) : undefined;
}

export function statusOf(peer: BgpPeer, facts: PeerFacts): PeerStatus {
  const sessions = sessionsOf(peer, facts);
  const share = (test: (session: SessionStatuses[number]) => boolean): string =>
    `${sessions.filter(test).length}/${sessions.length}`;
  const worstFirst = sessions.toSorted((a, b) => Number(isHealthy(a)) - Number(isHealthy(b)));
  const Established = verdictOn(peer, sessions, facts);
  // Helm and Flux wait for as long as Ready is false, and no upgrade should wait for a router.
  const Ready = Established.ok || OWN_FAULTS.includes(Established.reason) ? Established : undefined;
  return {
    observedGeneration: peer.metadata.generation,
    sessions,
    summary: {
      sessions: share(({ state }) => state === 'Established'),
      bfd: peer.spec.bfd && share(({ bfd }) => bfd === 'Up'),
      nodes: someOf(worstFirst.map(lineOf), 3),
    },
    conditions: withConditions(peer.status?.conditions, { Established, Ready }, new Date()),
  };
}
