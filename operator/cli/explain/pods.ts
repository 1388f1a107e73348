/** The steps about the pods behind a claim, and about a pod that is a backend of Services. */
import { type Backend, backendServicesOf, type LoadBalancerClaim, type Socket, socketsOf } from '../../api/claim.ts';
import { namedBy, type Pod } from '../../api/kubernetes.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { referenceTo, serviceBackends } from '../../core/forwarding/endpoints.ts';
import { answeringVerdict, faultyAmong } from '../../core/forwarding/faulty-pods.ts';
import { routeBackends } from '../../core/gateway/weights.ts';
import { matches } from '../../core/placement/selector.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

const portsFor = (listener: string, backends: Backend[]): number[] => [
  ...new Set(backends.flatMap(({ ports }) => ports?.[listener] ?? [])),
];

/** The pod ports that one port of the address forwards to. A named targetPort can resolve to several. */
export function targetPortsOf(
  { metadata, spec, status }: LoadBalancerClaim,
  snapshot: Snapshot,
  { port, protocol }: Pick<Socket, 'port' | 'protocol'>,
): number[] {
  const isAsked = (socket: Socket): boolean => socket.port === port && socket.protocol === protocol;
  const listener = status?.listeners?.find((each) => socketsOf(each).some(isAsked));
  if (!listener) return [];
  if (spec.backend?.gateway) {
    const route = status?.routes?.find(({ listeners }) => listeners.includes(listener.name));
    return portsFor(listener.name, route ? routeBackends(route, snapshot.slicesOf).backends : []);
  }
  if (!spec.backend?.service) return [socketsOf(listener).find(isAsked)!.targetPort];
  const key = `${metadata.namespace}/${spec.backend.service}`;
  const service = snapshot.services.get(key);
  const backends = service ? serviceBackends(referenceTo(service, [listener]), snapshot.slicesOf(key)) : [];
  return portsFor(listener.name, backends);
}

export function namesOfBackends(claim: LoadBalancerClaim, snapshot: Snapshot): string {
  if (!claim.spec.backend) return 'none; the claim only reserves its address';
  const names = snapshot
    .readyPodsOf(claim)
    .map(({ name, node }) => (node && node !== name ? `${name} on ${node}` : name));
  return someOf(tidy(names).sort()) || 'only pods that are on their way out';
}

/**
 * Why some of the claim's ready pods accept no connections. Uses the agents' reports, or the claim's condition if the
 * user may not read those.
 */
export function whyUnanswering(claim: LoadBalancerClaim, snapshot: Snapshot): (Check & { reason: string }) | undefined {
  const pods = snapshot.readyPodsOf(claim);
  const faulty = faultyAmong(pods, snapshot.faultsOn);
  const condition = claim.status?.conditions?.find(({ type }) => type === 'BackendsAnswering');
  const finding = snapshot.knowsAgents ? answeringVerdict(faulty, pods) : condition;
  if (!finding) return undefined;
  const isAll = pods.every(({ name }) => faulty.some((pod) => pod.name === name));
  const { reason, message } = finding;
  return { name: 'Backends', level: isAll ? 'problem' : 'warning', reason, message, fix: fixFor(reason) };
}

/** One step for each of Berth's Services and Gateways that leads to the pod. */
export function backedServices({ metadata }: Pod, snapshot: Snapshot): Check[] {
  return [...snapshot.claims.values()].flatMap((claim): Check | [] => {
    const [{ service, gateway } = {}, { namespace = '' }] = [claim.spec.backend, claim.metadata];
    const keys = backendServicesOf(namespace, claim.spec, claim.status?.routes).filter(
      (key) => namedBy(key).namespace === metadata.namespace,
    );
    if (keys.length === 0) return [];
    const own = snapshot.readyPodsOf(claim).filter(({ name }) => name === metadata.name);
    const selectors = keys.map((key) => snapshot.services.get(key)?.spec.selector);
    const isSelected =
      !gateway && selectors.some((matchLabels) => matchLabels && matches({ matchLabels }, metadata.labels));
    if (own.length === 0 && !isSelected) return [];
    const [name, { addresses = '', ports = '' } = {}] = [
      gateway ? `gateway/${gateway}` : `svc/${service}`,
      claim.status?.summary,
    ];
    if (own.length === 0) {
      const message = `the pod is ${metadata.deletionTimestamp ? 'terminating' : 'not ready'}, and gets no new connections`;
      return {
        name,
        level: 'warning',
        message,
        fix: `See kubectl -n ${metadata.namespace} describe pod ${metadata.name}.`,
      };
    }
    const fault = answeringVerdict(faultyAmong(own, snapshot.faultsOn), []);
    if (fault)
      return { name, level: 'problem', reason: fault.reason, message: fault.message, fix: fixFor(fault.reason) };
    return {
      name,
      level: 'ok',
      message: `the pod is a ready backend of ${addresses || 'no address yet'}, for ${ports || 'no port'}`,
    };
  });
}
