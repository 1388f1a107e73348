/** What a BgpPeer shows of its validity and its sessions. */
import { type BgpPeer, describeSession, isHealthy, type PeerStatus, type SessionReport } from '../../api/bgp.ts';
import { type Verdict, withConditions } from '../../api/conditions.ts';
import { someOf } from '../../api/values/text.ts';
import { familiesOf, readPeer } from './peer.ts';
import type { Candidate } from '../placement/candidate.ts';
import { matches } from '../placement/selector.ts';

type Sessions = NonNullable<PeerStatus['sessions']>;

export interface PeerFacts {
  nodes: readonly Candidate[];
  sessionsOn: (node: string) => SessionReport[];
  /** Why the password cannot be read. */
  noPassword?: string;
}

/** A node that has never had an agent is not meant to have a session. */
function sessionsOf({ metadata, spec }: BgpPeer, { nodes, sessionsOn }: PeerFacts): Sessions {
  return nodes
    .filter(
      ({ name, labels, agent }) => matches(spec.nodeSelector, labels) && (agent === 'live' || sessionsOn(name)[0]),
    )
    .map(({ name: node, agent }) => {
      const { peer, ...reported } = sessionsOn(node).find((each) => each.peer === metadata.name) ?? {};
      if (peer && agent !== 'gone') return { node, ...reported } as Sessions[number];
      const cause = agent === 'gone' ? 'the agent is gone' : 'the agent has not reported it yet';
      return { node, state: 'Down', families: familiesOf(spec), cause };
    });
}

const lineOf = (session: Sessions[number]): string => `${session.node}: ${describeSession(session)}`;

function verdictOn({ spec }: BgpPeer, sessions: Sessions, noPassword: string | undefined): Verdict {
  const peer = readPeer(spec);
  if (Array.isArray(peer)) return { ok: false, reason: 'InvalidPeer', message: someOf(peer) };
  if (noPassword) return { ok: false, reason: 'PasswordUnavailable', message: noPassword };
  if (sessions.length === 0)
    return { ok: false, reason: 'NoNodeSelected', message: 'nodeSelector matches no node that has an agent' };
  const failing = sessions.filter((session) => !isHealthy(session));
  return failing.length > 0
    ? { ok: false, reason: 'SessionDown', message: someOf(failing.map(lineOf), 3) }
    : { ok: true, reason: 'Established', message: 'every session is up' };
}

export function statusOf(peer: BgpPeer, facts: PeerFacts): PeerStatus {
  const sessions = sessionsOf(peer, facts);
  const share = (test: (session: Sessions[number]) => boolean): string =>
    `${sessions.filter(test).length}/${sessions.length}`;
  const worstFirst = sessions.toSorted((a, b) => Number(isHealthy(a)) - Number(isHealthy(b)));
  const Ready = verdictOn(peer, sessions, facts.noPassword);
  return {
    observedGeneration: peer.metadata.generation,
    sessions,
    summary: {
      sessions: share(({ state }) => state === 'Established'),
      bfd: peer.spec.bfd && share(({ bfd }) => bfd === 'Up'),
      nodes: someOf(worstFirst.map(lineOf), 3),
    },
    conditions: withConditions(peer.status?.conditions, { Ready }, new Date()),
  };
}
