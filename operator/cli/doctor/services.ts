/** Checks of the Services themselves. */
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { CLEANUP_FINALIZER, LOAD_BALANCER_CLASS } from '../../api/names.ts';
import { awaitsCleanup, type Classes, isOwnClass } from '../../api/requests/service-request.ts';
import { firstFew, someOf, tidy } from '../../api/values/text.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

/** The command that removes the finalizer, and leaves any other. */
export function freeingOf({ metadata: { namespace, name } }: Service): string {
  const patch = { metadata: { '$deleteFromPrimitiveList/finalizers': [CLEANUP_FINALIZER] } };
  return `kubectl -n ${namespace} patch service ${name} -p '${JSON.stringify(patch)}'`;
}

const NODE_PORTS = {
  name: 'NodePorts',
  level: 'warning',
  reason: 'NodePortsOpen',
  fix: fixFor('NodePortsOpen'),
} as const;

/** Nothing unless the Service has source ranges, and NodePorts that they do not hold for. */
export function nodePortStep({ spec }: Service, claim: LoadBalancerClaim | undefined): Check | undefined {
  const ports = tidy((spec.ports ?? []).map(({ nodePort }) => `${nodePort ?? ''}`));
  const ranges = claim?.status?.sourceRanges;
  if (ports.length === 0 || !ranges || ranges.some((range) => range.endsWith('/0'))) return undefined;
  return {
    ...NODE_PORTS,
    message: `the source ranges do not hold on port ${someOf(ports)} of each node's own address`,
  };
}

export function checkNodePorts({ services, claims }: Snapshot): Check {
  const open = [...services].flatMap(([key, service]) => (nodePortStep(service, claims.get(key)) ? key : []));
  if (open.length === 0) return { name: NODE_PORTS.name, level: 'ok', message: 'none leads past source ranges' };
  return { ...NODE_PORTS, message: `they lead past the source ranges of ${someOf(open)}` };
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
    details: firstFew(stuck.map(freeingOf), 10),
    fix: 'if the load balancer that added it is gone, run the commands above',
  };
}
