/** Reads a Service's EndpointSlices. */
import { createHash } from 'node:crypto';
import { parseAddress } from '../api/address.ts';
import type { ActiveListener, Backend } from '../api/claim.ts';
import type { EndpointSlice, Service } from '../api/kubernetes.ts';

type Endpoint = NonNullable<EndpointSlice['endpoints']>[number];

const isReady = ({ conditions }: Endpoint): boolean => conditions?.ready ?? true;
const isDraining = ({ conditions }: Endpoint): boolean => !!conditions?.terminating && (conditions.serving ?? true);

/** The nodes with an endpoint that takes traffic. An endpoint outside the cluster counts under the name ''. */
export function endpointNodes(slices: readonly EndpointSlice[]): { ready: string[]; terminating: string[] } {
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  const nodes = (test: (endpoint: Endpoint) => boolean): string[] => [
    ...new Set(endpoints.filter(test).map(({ nodeName = '' }) => nodeName)),
  ];
  return { ready: nodes(isReady), terminating: nodes(isDraining) };
}

/** A Service's ready endpoints, or else its terminating ones, each with its port for every listener. */
export function serviceBackends(
  service: Service,
  slices: readonly EndpointSlice[],
  listeners: ActiveListener[],
): Backend[] {
  const portsIn = (slice: EndpointSlice): Record<string, number> =>
    Object.fromEntries(
      listeners.flatMap(({ name, protocol, port, targetPort = port }) => {
        const declared = service.spec.ports?.find(
          (each) => each.port === targetPort && protocol.includes(each.protocol),
        );
        const resolved = declared && slice.ports?.find((each) => (each.name ?? '') === (declared.name ?? ''))?.port;
        return resolved ? [[name, resolved]] : [];
      }),
    );
  const those = (test: (endpoint: Endpoint) => boolean): Backend[] =>
    slices.flatMap((slice) =>
      (slice.endpoints ?? []).filter(test).flatMap(({ addresses: [first = ''], nodeName, targetRef }) => {
        const address = parseAddress(first)?.text;
        const ports = portsIn(slice);
        // No client knows either UID, so nobody can try addresses until one fits a cookie.
        const id = createHash('sha256')
          .update(targetRef?.uid ?? `${service.metadata.uid} ${address}`)
          .digest('hex')
          .slice(0, 16);
        return address && Object.keys(ports).length > 0 ? { address, node: nodeName, ports, id } : [];
      }),
    );
  const ready = those(isReady);
  const distinct = new Map((ready.length > 0 ? ready : those(isDraining)).map((backend) => [backend.address, backend]));
  return [...distinct.values()].sort((a, b) => a.address.localeCompare(b.address));
}
