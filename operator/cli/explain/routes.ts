import { describeSession, isHealthy } from '../../api/bgp.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { Address } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { sessionsFor, whyNotSent } from '../../core/bgp/routing.ts';
import { usableNodes, withholdsRoutes } from '../../core/placement/eligibility.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

/** The step that shows which nodes advertise a routed address, and the state of their BGP sessions. */
export function routeStep(address: Address, { spec }: VipBinding, { members }: Snapshot): Check {
  const name = 'Routes';
  const { routing = { routes: [] }, announce } = spec;
  if (!announce?.includes('BGP'))
    return { name, level: 'ok', message: `the pool leaves routing ${address.text} to others` };
  // Only a warning here, since the Backends step reports the cause.
  if (routing.nodes?.length === 0)
    return { name, level: 'warning', message: 'none is sent while no node has an endpoint to serve' };
  const usable = usableNodes(members, routing.nodeSelector);
  const sessions = members
    .filter((member) => member.agent === 'live' && usable.includes(member.name) && !withholdsRoutes(member, spec.nodes))
    .flatMap((member) =>
      sessionsFor(address, routing, { ...member, sessions: member.report?.sessions }).map((session) => ({
        node: member.name,
        ...session,
      })),
    );
  const details = sessions.map((session) => `${session.node} to ${session.peer}: ${describeSession(session)}`);
  const fault = whyNotSent(address, routing, members);
  if (fault)
    return { name, level: 'problem', reason: 'NoBgpSession', message: fault, details, fix: fixFor('NoBgpSession') };
  const senders = new Set(sessions.flatMap(({ node, state }) => (state === 'Established' ? node : [])));
  const message = `${address.text} is guarded, and sent by ${someOf([...senders])}; the router shows whether it accepts that`;
  return { name, level: sessions.every(isHealthy) ? 'ok' : 'warning', message, details };
}
