/** `berth explain node/NAME`: the node's part in Berth, and what is wrong there. */
import { describeSession, isHealthy, usesL2 } from '../../api/bgp.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { firstFew, quote, someOf, tidy } from '../../api/values/text.ts';
import { answeringVerdict, faultyAmong } from '../../core/forwarding/faulty-pods.ts';
import { isDrained } from '../../core/placement/node-conditions.ts';
import type { Connection } from '../connection.ts';
import { checkArpFilter, checkDirectForwarding, checkListeners } from '../doctor/kernels.ts';
import {
  checkAgents,
  checkArp,
  checkDrains,
  checkFirewalls,
  checkHeartbeats,
  checkReversePath,
} from '../doctor/nodes.ts';
import { ageOf, type Check } from '../output.ts';
import type { NodeInfo, Snapshot } from '../snapshot.ts';
import { describeMove } from './moves.ts';
import { problemStep } from './path.ts';

function agentStep(node: NodeInfo, namespace: string): Check {
  if (node.silence) return problemStep('Agent', { reason: 'NodeSilent', message: node.silence });
  if (node.agent === 'live') return { name: 'Agent', level: 'ok', message: `${node.name} renews its Lease` };
  return { ...checkAgents([node], namespace), name: 'Agent', message: `no agent runs on ${node.name}` };
}

function addressStep({ name }: NodeInfo, { inUse }: Snapshot): Check {
  const atLayer2 = inUse.filter(({ binding }) => usesL2(binding.spec));
  const held = atLayer2.filter(({ binding }) => binding.status?.node === name);
  const standing = atLayer2.filter(({ binding }) => binding.status?.node !== name && binding.spec.nodes.includes(name));
  const listOf = (some: typeof inUse): string => someOf(some.map(({ address }) => address.text)) || 'none';
  const moves = inUse
    .flatMap(({ address, binding }) => (binding.spec.moves ?? []).map((move) => ({ address, move })))
    .filter(({ move }) => move.from === name)
    .sort((a, b) => b.move.at.localeCompare(a.move.at));
  const details = firstFew(
    moves.map(({ address, move }) => describeMove(address, move)),
    5,
  );
  return {
    name: 'Addresses',
    level: 'ok',
    message: `it holds ${listOf(held)}, and stands by for ${listOf(standing)}`,
    details,
  };
}

function podStep({ name, report }: NodeInfo, snapshot: Snapshot): Check {
  const claims = snapshot.claimsServedOn(name);
  const pods = claims.flatMap((claim) => snapshot.readyPodsOf(claim).filter(({ node }) => node === name));
  const [fault, served] = [
    answeringVerdict(faultyAmong(pods, snapshot.faultsOn), []),
    someOf(claims.map(({ metadata }) => keyOf(metadata))),
  ];
  if (fault) return { ...problemStep('Pods', fault), details: [`its pods serve ${served}`] };
  const details = tidy(Object.values(report?.podNetwork ?? {}));
  return {
    name: 'Pods',
    level: 'ok',
    message: served ? `its pods serve ${served}` : 'none of its pods serves an address',
    details,
  };
}

const sessionSteps = ({ report }: NodeInfo): Check[] =>
  (report?.sessions ?? []).map((session) => {
    const history = `${session.upSince ? `, up for ${ageOf(session.upSince)}` : ''}${session.flaps ? `; flaps: ${session.flaps}` : ''}`;
    const message = `${session.peer}: ${describeSession(session)}${history}`;
    return isHealthy(session)
      ? { name: 'BGP', level: 'ok', message }
      : problemStep('BGP', { reason: 'SessionDown', message });
  });

export function nodeSteps(name: string, connection: Connection, snapshot: Snapshot): Check[] {
  connection.require(Kinds.node, Kinds.lease, Kinds.berthNode, Kinds.binding);
  const node = snapshot.members.find((member) => member.name === name);
  if (!node) throw new Error(`${quote(name)} is not a node`);
  const hazards = [
    checkListeners,
    checkDirectForwarding,
    checkArp,
    checkHeartbeats,
    checkArpFilter,
    checkReversePath,
    checkFirewalls,
  ];
  return [
    agentStep(node, connection.berthNamespace),
    ...(isDrained(node.labels) ? [checkDrains([node])] : []),
    addressStep(node, snapshot),
    podStep(node, snapshot),
    ...sessionSteps(node),
    ...hazards.map((check) => check([node])).filter(({ level }) => level !== 'ok'),
  ];
}
