/** The steps from a claim to its backends. Each is based on what the controller or an agent has reported. */
import type { Address } from '../../api/values/address.ts';
import { usesL2 } from '../../api/bgp.ts';
import { type ActiveListener, formatListener, type LoadBalancerClaim, socketsOf } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { keyOf } from '../../api/kubernetes.ts';
import type { Reason } from '../../api/reasons.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { readRequest } from '../../core/ipam/address-request.ts';
import { describeFlaw } from '../../core/placement/eligibility.ts';
import { lastPortOf } from '../../core/egress/port-slices.ts';
import { firstFree } from '../../core/pools/capacity.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { clientDetails } from './clients.ts';
import { whyPassedOver } from '../../core/pools/pool-access.ts';
import type { Pool } from '../../core/pools/pool.ts';
import { type ClaimState, reportedStateOf } from '../../core/ipam/claim-state.ts';
import { backendNodesOf } from './backend-nodes.ts';
import { leaseSteps } from './lease.ts';
import { moveSteps } from './moves.ts';
import { namesOfBackends, targetPortsOf, whyUnanswering } from './pods.ts';
import { replySteps } from './replies.ts';
import { routeStep } from './routes.ts';
import { checkArp, checkFirewalls, checkReversePath } from '../doctor/nodes.ts';
import { whyHolderLost, whyNoStandby } from '../evidence.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

const ABOUT_BACKENDS: string[] = ['NoEndpoints', 'NoLocalEndpoints'] satisfies Reason[];
const SHOWN_PORTS = 5;
const ABOUT_REACH: Reason[] = ['InsideClusterRange', 'OffSubnet'];

export const problemStep = (name: string, { reason, message }: { reason: string; message: string }): Check => ({
  name,
  level: 'problem',
  reason,
  message,
  fix: fixFor(reason),
});

export const waiting = (name: string, message: string): Check => problemStep(name, { reason: 'Programming', message });

function whyNotFrom(pool: Pool, claimState: ClaimState, { inventory }: Snapshot): string[] {
  const { spec, grants } = claimState;
  if (grants.some((grant) => grant.pool === pool.name)) return [];
  if (spec.pools?.length && !spec.pools.includes(pool.name)) return [`pool ${pool.name} was not asked for`];
  if (spec.addresses?.length) return [`pool ${pool.name} gave none of the requested addresses`];
  return readRequest(claimState).families.map((family) => {
    const why = whyPassedOver(pool, claimState, family, inventory)?.message;
    if (why) return why;
    if (!pool.outside && !firstFree(pool, family, inventory.allocations))
      return `pool ${pool.name} has no free ${family} address`;
    return `pool ${pool.name} ${grants.length > 0 ? 'would do too' : 'is open to it'}`;
  });
}

function poolStep(claim: LoadBalancerClaim, snapshot: Snapshot): Check {
  const allocated = findCondition(claim.status?.conditions, 'Allocated')!;
  const details = tidy(
    snapshot.inventory.pools.all.flatMap((pool) => whyNotFrom(pool, reportedStateOf(claim), snapshot)),
  );
  details.push(
    ...(claim.status?.conditions ?? []).flatMap(({ type, message }) => (type === 'AddressKept' ? message : [])),
  );
  const [warning] = reportedStateOf(claim).grants.flatMap(({ address }) => {
    const pool = snapshot.inventory.pools.containing(address);
    return pool ? snapshot.warningsOn(pool).filter(({ reason }) => ABOUT_REACH.includes(reason)) : [];
  });
  if (allocated.reason === 'Allocated' && warning) {
    const message = `${allocated.message}; ${warning.message}`;
    return { ...problemStep('Pool', { ...warning, message }), level: 'warning', details };
  }
  if (allocated.reason === 'Allocated') return { name: 'Pool', level: 'ok', message: allocated.message, details };
  return { ...problemStep('Pool', allocated), level: allocated.status === 'True' ? 'warning' : 'problem', details };
}

/** The steps from an address to the interface that has it. Empty if the user may not read VipBindings. */
export function addressSteps(address: Address, snapshot: Snapshot): Check[] {
  const binding = snapshot.bindingOf(address);
  if (!binding) return [];
  const { spec, status } = binding;
  const details = [...snapshot.flawsOf(address, binding)].flatMap(([node, flaw]) => {
    if (flaw) return describeFlaw(node, flaw, snapshot.members, address);
    return spec.nodes.includes(node) ? [] : `${node} would do too`;
  });
  const [placed, ready, contested] = ['Placed', 'Ready', 'Uncontested'].map((type) =>
    findCondition(status?.conditions, type),
  );
  const roles = `${address.text} is assigned to ${spec.nodes[0]}; standing by: ${spec.nodes.slice(1).join(', ') || 'nobody'}`;
  let node: Check = { name: 'Node', level: 'ok', message: roles, details };
  if (spec.staticPorts)
    node = {
      name: 'Node',
      level: 'ok',
      message: `the control plane's static pods hold ${address.text}, and have the TCP ports ${spec.staticPorts.join(', ')}`,
    };
  if (placed?.status === 'False')
    node = { ...problemStep('Node', placed), level: status?.node && !spec.released ? 'warning' : 'problem', details };
  const [lost, noStandby] = [whyHolderLost(binding, snapshot), whyNoStandby(address, binding, snapshot)];
  if (lost) return [node, problemStep('Interface', lost)];
  if (noStandby?.isFault && node.level === 'ok')
    node = { ...problemStep('Node', noStandby), level: 'warning', details };
  const routes = spec.routing ? [routeStep(address, binding, snapshot)] : [];
  if (!usesL2(spec) && status?.node) return [...(node.level === 'ok' ? [] : [node]), ...routes];
  if (!status?.node)
    return [
      node,
      ready?.status === 'False'
        ? problemStep('Interface', ready)
        : waiting('Interface', `no node has reported ${address.text} yet`),
    ];

  const holder = snapshot.members.filter(({ name }) => name === status.node);
  const hazards = [checkArp(snapshot.members), checkReversePath(holder), checkFirewalls(holder)].filter(
    ({ level }) => level !== 'ok',
  );
  return [
    ...leaseSteps(binding, snapshot),
    node,
    {
      name: 'Interface',
      level: 'ok',
      message: `${address.text} is on ${status.interface} of ${status.node}, guarded and announced`,
    },
    ...moveSteps(address, binding),
    ...(contested?.status === 'False' ? [problemStep('Neighbours', contested)] : []),
    ...replySteps(address, binding, snapshot),
    ...routes,
    ...hazards.map((hazard): Check => ({ ...hazard, level: 'warning' })),
  ];
}

/** Formats a listener, followed by its target ports if they differ from its own port. */
function portText(listener: ActiveListener, claim: LoadBalancerClaim, snapshot: Snapshot): string {
  const targets = targetPortsOf(claim, snapshot, socketsOf(listener)[0]!);
  return `${formatListener(listener)}${targets.some((port) => port !== listener.port) ? ` to ${targets.join(' or ')}` : ''}`;
}

/**
 * Inserts the traffic steps between the Ports and Backends steps. If the backends are at fault, traffic problems are
 * only symptoms and become warnings, except under `PodsRefuse`.
 */
function withTraffic([ports, backends]: Check[], observed: Check[]): Check[] {
  const isCause = backends?.level === 'problem' && backends.reason !== 'PodsRefuse';
  const steps = observed.map((step): Check =>
    isCause && step.level === 'problem' ? { ...step, level: 'warning', fix: undefined } : step,
  );
  return backends ? [ports!, ...steps, backends] : [ports!];
}

function forwardingSteps(claim: LoadBalancerClaim, snapshot: Snapshot): Check[] {
  const { listeners = [], forwarding, sourceRanges, conditions } = claim.status ?? {};
  const [ready, policy, health, complete] = ['Ready', 'PolicyAccepted', 'BackendsHealthy', 'BackendsComplete'].map(
    (type) => findCondition(conditions, type),
  );
  const failed = ready?.status === 'False' ? ready : undefined;
  if (failed && !ABOUT_BACKENDS.includes(failed.reason)) return [problemStep('Ports', failed)];
  if (policy?.status === 'False') return [problemStep('Ports', policy)];

  const ofClients = clientDetails(claim, snapshot);
  const clients = sourceRanges ? someOf(sourceRanges) || 'nobody' : ofClients[0] ? 'these clients' : 'anybody';
  const how = forwarding ? `; forwarding: ${forwarding.mode}${forwarding.reason ? ` (${forwarding.reason})` : ''}` : '';
  const shown = listeners.map((each, index) => (index < SHOWN_PORTS ? portText(each, claim, snapshot) : ''));
  const ports: Check = {
    name: 'Ports',
    level: 'ok',
    message: `${someOf(shown, SHOWN_PORTS) || 'none'}, open to ${clients}${how}`,
    details: orAbsent(ofClients),
  };
  if (failed) return [ports, problemStep('Backends', failed)];
  if (health?.status === 'False')
    return [
      ports,
      { ...problemStep('Backends', health), level: health.reason === 'AllUnhealthy' ? 'problem' : 'warning' },
    ];
  const { details, isDegraded } = backendNodesOf(claim, snapshot);
  const unanswering = whyUnanswering(claim, snapshot);
  if (unanswering) return [ports, { ...unanswering, details }];
  if (complete?.status === 'False') return [ports, { ...problemStep('Backends', complete), level: 'warning', details }];
  return [
    ports,
    { name: 'Backends', level: isDegraded ? 'warning' : 'ok', message: namesOfBackends(claim, snapshot), details },
  ];
}

/** The Egress step. It comes before the Backends step, because egress needs no ready pod. */
function egressSteps(claim: LoadBalancerClaim, snapshot: Snapshot): Check[] {
  const { egress, conditions } = claim.status ?? {};
  const condition = findCondition(conditions, 'Egress');
  if (!condition) return [];
  const slices = reportedStateOf(claim).grants.flatMap(({ address }) => snapshot.bindingOf(address)?.spec.egress ?? []);
  const details = (egress?.nodes ?? []).map(({ name, pods }) => {
    const ports = slices.flatMap(({ node, firstPort }) =>
      node === name ? `${firstPort}-${lastPortOf(firstPort)}` : [],
    );
    return `${name}: ${someOf(pods)}${ports[0] ? `, from the ports ${tidy(ports).join(' and ')}` : ''}`;
  });
  if (condition.status === 'False')
    return [{ ...problemStep('Egress', condition), level: egress ? 'warning' : 'problem', details }];
  return [
    {
      name: 'Egress',
      level: 'ok',
      message: `${condition.message}, towards ${someOf(egress?.to ?? ['all outside'])}`,
      details,
    },
  ];
}

/**
 * All steps of a claim. `shown` is the step about the Service's status, and `observed` are the steps about its traffic.
 * `only` limits the steps to one of the claim's addresses.
 */
export function claimSteps(
  claim: LoadBalancerClaim | undefined,
  snapshot: Snapshot,
  { shown, observed = [], only }: { shown?: Check; observed?: Check[]; only?: Address } = {},
): Check[] {
  if (!claim) return [waiting('Claim', 'the controller has not made one')];
  const { metadata, status } = claim;
  if (status?.observedGeneration !== metadata.generation)
    return [waiting('Claim', `the controller has not answered ${keyOf(metadata)}`)];
  const addresses = only ? [only] : reportedStateOf(claim).grants.map(({ address }) => address);
  return [
    { name: 'Claim', level: 'ok', message: keyOf(metadata) },
    poolStep(claim, snapshot),
    ...(shown ? [shown] : []),
    ...addresses.flatMap((address) => addressSteps(address, snapshot)),
    ...egressSteps(claim, snapshot),
    ...withTraffic(forwardingSteps(claim, snapshot), observed),
  ];
}
