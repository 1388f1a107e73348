/** Checks of the Services themselves. */
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { CLEANUP_FINALIZER, LOAD_BALANCER_CLASS } from '../../api/names.ts';
import { awaitsCleanup, type Classes, isOwnClass } from '../../api/requests/service-request.ts';
import { firstFew, someOf } from '../../api/values/text.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

/** The command that removes the finalizer, and leaves any other. */
export function freeingOf({ metadata: { namespace, name } }: Service): string {
  const patch = { metadata: { '$deleteFromPrimitiveList/finalizers': [CLEANUP_FINALIZER] } };
  return `kubectl -n ${namespace} patch service ${name} -p '${JSON.stringify(patch)}'`;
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
