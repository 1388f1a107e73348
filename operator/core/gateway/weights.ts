/** Divides the weight of each of a route's Services among its pods, alike in the controller and in each agent. */
import type { Backend, ResolvedRoute, BackendSet } from '../../api/claim.ts';
import type { EndpointSlice } from '../../api/kubernetes.ts';
import { activeAmong, serviceBackends } from '../forwarding/endpoints.ts';

/** The endpoints of the route's Services, ready or not. `slicesOf` gives a Service's EndpointSlices of one family. */
export function routeBackends(
  { listeners, services }: ResolvedRoute,
  slicesOf: (service: string) => readonly EndpointSlice[],
): Pick<BackendSet, 'refusedShare'> & { backends: Backend[] } {
  let [total, refused] = [0, 0];
  const backends = services.flatMap(({ key, uid = '', portName = '', weight }) => {
    const portNames = Object.fromEntries(listeners.map((listener) => [listener, portName]));
    const all = key ? serviceBackends({ name: key, uid, portNames }, slicesOf(key)) : [];
    const active = new Set(activeAmong(all));
    total += weight;
    if (active.size === 0) refused += weight;
    return all.map((each) =>
      active.has(each) ? { ...each, state: undefined, weight: weight / active.size } : { ...each, weight: 0 },
    );
  });
  return { backends, refusedShare: refused > 0 ? refused / total : undefined };
}
