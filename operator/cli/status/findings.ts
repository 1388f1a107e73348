/** The findings of `berth status`: objects that are not Ready, warnings, and claims that are only reserved. */
import { isRestored } from '../../api/claim.ts';
import { type Condition, findCondition, isTrue } from '../../api/conditions.ts';
import { namedBy } from '../../api/kubernetes.ts';
import { isServed } from '../../api/requests/service-request.ts';
import { isDrained } from '../../core/placement/node-conditions.ts';
import { whyHolderLost, whyNoStandby } from '../evidence.ts';
import type { GatewayFault } from '../gateways.ts';
import type { Installation } from '../installation.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

interface Row {
  object: string;
  reason: string;
  message: string;
}

interface StatusFindings {
  notReady: Row[];
  warnings: Row[];
  reserved: { claim: string; addresses: string; ports: string }[];
}

interface StatusScope {
  /** The namespace to show. If absent, all are shown. */
  namespace?: string;
  installation: Installation;
  controller: Check;
  gatewayFaults: GatewayFault[];
}

const rowOf = (object: string, { reason, message }: Omit<Row, 'object'>): Row => ({ object, reason, message });

function whyNotReady(object: string, conditions: Condition[] | undefined): Row[] {
  const failed = ['Allocated', 'Ready', 'Uncontested', 'PolicyAccepted', 'BackendsHealthy', 'BackendsAnswering']
    .map((type) => findCondition(conditions, type))
    .find((condition) => condition?.status === 'False');
  if (failed) return [rowOf(object, failed)];
  return isTrue(conditions, 'Ready')
    ? []
    : [{ object, reason: 'Pending', message: 'no controller has looked at it; run berth doctor' }];
}

/** Reports a dead controller and dead or silent agents. Skips nodes that never had an agent, which may be intended. */
function missingParts({ members, knowsAgents }: Snapshot, controller: Check): Row[] {
  const agents = knowsAgents ? members.filter(({ report }) => report) : [];
  const gone = (object: string, message: string): Row => ({ object, reason: 'Gone', message });
  return [
    ...(controller.level === 'problem' ? [gone('controller', controller.message)] : []),
    ...(knowsAgents && agents.length === 0 ? [gone('agents', 'no agent runs, so no address is announced')] : []),
    ...agents.flatMap(({ name, agent }) =>
      agent === 'gone' ? gone(`agent ${name}`, 'it no longer renews its Lease; run berth doctor') : [],
    ),
    ...agents.flatMap(({ name, silence }) =>
      silence ? { object: `node ${name}`, reason: 'NodeSilent', message: silence } : [],
    ),
  ];
}

export function findingsOf(
  snapshot: Snapshot,
  { namespace, installation, controller, gatewayFaults }: StatusScope,
): StatusFindings {
  const { pools, bgpPeers, claims, services, inventory } = snapshot;
  const inScope = (key: string): boolean => !namespace || namedBy(key).namespace === namespace;
  const { notReady, warnings, reserved }: StatusFindings = {
    notReady: missingParts(snapshot, controller),
    warnings: snapshot.members.flatMap(({ name, labels }) =>
      isDrained(labels)
        ? {
            object: `node ${name}`,
            reason: 'Drained',
            message: `run berth undrain ${name} once the work on it is done`,
          }
        : [],
    ),
    reserved: [],
  };

  for (const { metadata, status } of pools) {
    const object = `vippool ${metadata.name}`;
    notReady.push(...whyNotReady(object, status?.conditions));
    warnings.push(...snapshot.warningsOn(inventory.pools.named(metadata.name)!).map((each) => rowOf(object, each)));
  }
  for (const { metadata, status } of bgpPeers)
    notReady.push(...whyNotReady(`bgppeer ${metadata.name}`, status?.conditions));
  for (const { address, binding } of snapshot.inUse) {
    if (!inventory.allocations.claimsOn(address).some(({ key }) => inScope(key))) continue;
    const [lost, noStandby] = [whyHolderLost(binding, snapshot), whyNoStandby(address, binding, snapshot)];
    const finding = lost ?? noStandby;
    if (finding) (lost || noStandby?.isFault ? notReady : warnings).push(rowOf(`address ${address.text}`, finding));
  }
  for (const [key, service] of services)
    if (inScope(key) && isServed(service, installation) && !claims.has(key))
      notReady.push(...whyNotReady(`service ${key}`, undefined));
  for (const fault of gatewayFaults)
    if (inScope(fault.gateway) || fault.namespace === namespace) notReady.push(rowOf(fault.object, fault));
  for (const [key, claim] of [...claims].filter(([each]) => inScope(each))) {
    const [object, { summary, conditions } = {}] = [`claim ${key}`, claim.status];
    const allocated = findCondition(conditions, 'Allocated');
    if (allocated?.reason === 'OutsidePools') warnings.push(rowOf(object, allocated));
    if (isRestored(claim))
      warnings.push({
        object,
        reason: 'Pending',
        message: 'it was restored, and waits for its Service, pod or Gateway',
      });
    else if (summary?.reason === 'Reserved' && claim.spec.backend)
      reserved.push({ claim: key, addresses: summary.addresses, ports: summary.ports });
    else notReady.push(...whyNotReady(object, conditions));
  }
  return { notReady, warnings, reserved };
}
