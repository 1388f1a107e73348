/** Checks the Services for NodePorts that bypass client restrictions, and for deletions stuck on a finalizer. */
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { CLEANUP_FINALIZER, LOAD_BALANCER_CLASS } from '../../api/names.ts';
import { awaitsCleanup, type Classes, isOwnClass } from '../../api/requests/service-request.ts';
import { firstFew, someOf, tidy } from '../../api/values/text.ts';
import { clientDetails } from '../explain/clients.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

/** The kubectl command that removes the load balancer cleanup finalizer from a Service, and keeps any others. */
export function removeFinalizerCommand({ metadata: { namespace, name } }: Service): string {
  const patch = { metadata: { '$deleteFromPrimitiveList/finalizers': [CLEANUP_FINALIZER] } };
  return `kubectl -n ${namespace} patch service ${name} -p '${JSON.stringify(patch)}'`;
}

const NODE_PORTS = {
  name: 'NodePorts',
  level: 'warning',
  reason: 'NodePortsOpen',
  fix: fixFor('NodePortsOpen'),
} as const;

/** Warns if the Service or its pool restricts clients and the Service has NodePorts, which bypass the restrictions. */
export function nodePortStep(
  { spec }: Service,
  claim: LoadBalancerClaim | undefined,
  snapshot: Snapshot,
): Check | undefined {
  const ports = tidy((spec.ports ?? []).map(({ nodePort }) => `${nodePort ?? ''}`));
  if (ports.length === 0 || !claim) return undefined;
  const ranges = claim.status?.sourceRanges;
  const hasRanges = ranges && !ranges.some((range) => range.endsWith('/0'));
  if (!hasRanges && clientDetails(claim, snapshot).length === 0) return undefined;
  const rules = hasRanges ? 'the source ranges' : 'the rules for its clients';
  return { ...NODE_PORTS, message: `${rules} do not hold on port ${someOf(ports)} of each node's own address` };
}

export function checkNodePorts(snapshot: Snapshot): Check {
  const { services, claims } = snapshot;
  const open = [...services].flatMap(([key, service]) => (nodePortStep(service, claims.get(key), snapshot) ? key : []));
  if (open.length === 0)
    return { name: NODE_PORTS.name, level: 'ok', message: 'none leads past the rules for clients' };
  return { ...NODE_PORTS, message: `they lead past the rules for the clients of ${someOf(open)}` };
}

export function checkDeletions({ services }: Snapshot, classes: Classes): Check {
  const name = 'Deleted Services';
  const stuck = [...services.values()].filter(
    (service) => awaitsCleanup(service) && isOwnClass(service.spec.loadBalancerClass ?? LOAD_BALANCER_CLASS, classes),
  );
  if (stuck.length === 0) return { name, level: 'ok', message: "none waits for another load balancer's finalizer" };
  return {
    name,
    level: 'warning',
    message: `waiting for the finalizer ${CLEANUP_FINALIZER}: ${someOf(stuck.map(({ metadata }) => keyOf(metadata)))}`,
    details: firstFew(stuck.map(removeFinalizerCommand), 10),
    fix: 'if the load balancer that added it is gone, run the commands above',
  };
}
