/** Decides which of a Service's UDP ports a pod may also send from. */
import { type Socket, socketsOf } from '../../api/claim.ts';
import type { ClaimEntry } from '../../api/entry.ts';
import type { EndpointSlice, Pod, Service } from '../../api/kubernetes.ts';
import { serviceBackends, tableIdOfPod, tableIdsOf } from '../forwarding/endpoints.ts';

function portOn({ spec }: Pod, targetPort: number | string): number | undefined {
  if (typeof targetPort === 'number') return targetPort;
  return spec.containers?.flatMap(({ ports = [] }) => ports).find(({ name }) => name === targetPort)?.containerPort;
}

/**
 * The Service's UDP ports that a pod may send from. Replies arrive as a client's packets do, so they must reach this
 * pod unchanged: the forwarding must be direct, and no other pod may serve the port. A pod that is too new to be an
 * endpoint counts as ready, as its first packets often register its port somewhere.
 */
export function soleSocketsOf(pod: Pod, entry: ClaimEntry, service: Service, slices: EndpointSlice[]): Socket[] {
  const { service: reference, forwarding, listeners = [] } = entry;
  if (!reference || forwarding?.mode !== 'Direct' || !service.spec.ports) return [];
  const [backends, id] = [serviceBackends(reference, slices), tableIdOfPod(pod.metadata.uid)];
  return listeners.flatMap((listener) => {
    const endpoints = backends.filter(({ ports }) => ports?.[listener.name]);
    const isSole = endpoints.every((each) => (tableIdsOf(each)[0] === id) === (each.state !== 'NotReady'));
    const declared = service.spec.ports!.find(({ name = '' }) => name === reference.portNames[listener.name]);
    const targetPort = isSole && declared && portOn(pod, declared.targetPort ?? declared.port);
    const socket = socketsOf(listener).find(({ protocol }) => protocol === 'UDP');
    return socket && targetPort ? { ...socket, targetPort } : [];
  });
}
