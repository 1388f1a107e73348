/** Names the pods of a claim that their own nodes report as not working. */
import type { ClaimSpec, ClaimStatus } from '../../api/claim.ts';
import { failing, type Verdict } from '../../api/conditions.ts';
import type { EndpointSlice } from '../../api/kubernetes.ts';
import type { Reason } from '../../api/reasons.ts';
import { parseAddress } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { type BackendFault, faultOf, type NodeFaults } from './backend-faults.ts';

/** One address of a ready pod. An endpoint that is not a pod is named by its address. */
export interface ReadyPod {
  name: string;
  address: string;
  node?: string;
  ports: { port?: number; protocol?: string }[];
}

export interface FaultyPod {
  name: string;
  node: string;
  port: number;
  reason: Extract<Reason, 'PodNetworkDown' | 'PodsSilent' | 'PodsRefuse'>;
  cause?: string;
}

const REASONS = {
  podNetwork: 'PodNetworkDown',
  Silent: 'PodsSilent',
  Refusing: 'PodsRefuse',
} as const satisfies Record<BackendFault['is'], Reason>;

const readyIn = ({ endpoints, ports }: EndpointSlice): ReadyPod[] =>
  (endpoints ?? []).flatMap(({ addresses: [address = ''], nodeName: node, conditions, targetRef }) =>
    (conditions?.ready ?? true) ? { name: targetRef?.name ?? address, address, node, ports: ports ?? [] } : [],
  );

/** `slicesOf` takes the key of a Service. */
export function readyPodsOf(
  { namespace, spec: { backend } }: { namespace?: string; spec: ClaimSpec },
  { backends = [], routes = [] }: Pick<ClaimStatus, 'backends' | 'routes'>,
  slicesOf: (service: string) => readonly EndpointSlice[],
): ReadyPod[] {
  if (backend?.service) return slicesOf(`${namespace}/${backend.service}`).flatMap(readyIn);
  if (backend?.gateway)
    return routes
      .flatMap(({ services }) => services)
      .flatMap(({ key, portName, weight }) =>
        (key && weight > 0 ? slicesOf(key) : []).flatMap((slice) =>
          readyIn({ ...slice, ports: slice.ports?.filter(({ name = '' }) => name === portName) }),
        ),
      );
  return backends.flatMap(({ address, node, healthy }) =>
    healthy === false ? [] : { name: backend?.pod ?? node ?? address, address, node, ports: [{}] },
  );
}

export function faultyAmong(pods: ReadyPod[], faultsOn: (node: string) => NodeFaults | undefined): FaultyPod[] {
  return pods.flatMap(({ name, address: text, node = '', ports }) => {
    const [faults, address] = [faultsOn(node), parseAddress(text)];
    if (!faults || !address) return [];
    return ports.flatMap(({ port = 0, protocol = 'TCP' }) => {
      const fault = faultOf({ address, port }, protocol, faults);
      return fault
        ? { name, node, port, reason: REASONS[fault.is], cause: 'cause' in fault ? fault.cause : undefined }
        : [];
    });
  });
}

function describe(reason: FaultyPod['reason'], faulty: FaultyPod[], all: ReadyPod[]): string[] {
  const some = faulty.filter((pod) => pod.reason === reason);
  if (reason === 'PodNetworkDown')
    return tidy(some.map(({ node, cause }) => `no packet reaches the pods on ${node}, as ${cause} there`));
  return [...new Set(some.map(({ port }) => port))].map((port) => {
    const pods = tidy(some.flatMap((pod) => (pod.port === port ? `${pod.name} on ${pod.node}` : [])));
    const who = pods.length === 1 ? `pod ${pods[0]}` : `pods ${someOf(pods, 3)}`;
    const isEvery = pods.length > 1 && pods.length === new Set(all.map(({ name }) => name)).size;
    const verb = reason === 'PodsRefuse' ? ['refuses', 'refuse'] : ['does not answer on', 'do not answer on'];
    return `${isEvery ? 'the pods' : who} ${verb[Number(pods.length > 1)]} port ${port}`;
  });
}

/** The failing verdict that names the faulty pods. Undefined if there are none. */
export function answeringVerdict(faulty: FaultyPod[], all: ReadyPod[]): Verdict | undefined {
  const reasons = Object.values(REASONS).filter((reason) => faulty.some((pod) => pod.reason === reason));
  const causes = reasons.flatMap((reason) => describe(reason, faulty, all));
  return reasons[0] && failing(reasons[0], someOf(causes, 3));
}
