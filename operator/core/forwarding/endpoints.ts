/** Reads a Service's EndpointSlices. */
import { parseAddress } from '../../api/values/address.ts';
import { type ActiveListener, type Backend, wireProtocols } from '../../api/claim.ts';
import type { ServiceReference } from '../../api/entry.ts';
import type { EndpointSlice, Service } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import { ascending } from '../../lib/ascending.ts';
import { Counts } from '../../lib/counts.ts';
import { shortHash } from '../../lib/hash.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { SetMap } from '../../lib/set-map.ts';

type Endpoint = NonNullable<EndpointSlice['endpoints']>[number];

type Ports = Record<string, number>;

export interface StoredBackends {
  backends: Backend[];
  portSets?: Ports[];
}

const isReady = ({ conditions }: Endpoint): boolean => conditions?.ready ?? true;
const isDraining = ({ conditions }: Endpoint): boolean => !!conditions?.terminating && (conditions.serving ?? true);

const STATES = [undefined, 'Terminating', 'NotReady'] as const;

function stateOf(endpoint: Endpoint): Backend['state'] {
  if (isReady(endpoint)) return undefined;
  return isDraining(endpoint) ? 'Terminating' : 'NotReady';
}

/** The nodes with an endpoint that takes traffic. An endpoint outside the cluster counts under the name ''. */
export function endpointNodes(slices: readonly EndpointSlice[]): { ready: string[]; terminating: string[] } {
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  const nodes = (test: (endpoint: Endpoint) => boolean): string[] => [
    ...new Set(endpoints.filter(test).map(({ nodeName = '' }) => nodeName)),
  ];
  return { ready: nodes(isReady), terminating: nodes(isDraining) };
}

const namesBySlice = new WeakMap<EndpointSlice, Map<string | undefined, string | undefined>>();

/** The name of the pod that has an address. */
export function podNameAt(slices: readonly EndpointSlice[], address: string): string | undefined {
  const namesIn = ({ endpoints }: EndpointSlice): [string | undefined, string | undefined][] =>
    (endpoints ?? []).map(({ addresses: [first = ''], targetRef }) => [parseAddress(first)?.text, targetRef?.name]);
  for (const slice of slices) {
    if (!namesBySlice.has(slice)) namesBySlice.set(slice, new Map(namesIn(slice)));
    const name = namesBySlice.get(slice)!.get(address);
    if (name) return name;
  }
  return undefined;
}

export function readyCounts(slices: readonly EndpointSlice[]): Counts<string> {
  const counts = new Counts<string>();
  for (const endpoint of slices.flatMap((slice) => slice.endpoints ?? []))
    if (isReady(endpoint)) counts.add(endpoint.nodeName ?? '', 1);
  return counts;
}

/**
 * The addresses of the ready endpoints that topology hints assign to a node. As in kube-proxy, node hints come before
 * zone hints, and a kind of hint counts only if every ready endpoint has it and some name this node or zone.
 */
export function hintedAddresses(slices: readonly EndpointSlice[], node: string, zone?: string): string[] | undefined {
  const ready = slices.flatMap((slice) => slice.endpoints ?? []).filter(isReady);
  const naming = (kind: 'forNodes' | 'forZones', own: string | undefined): string[] | undefined => {
    if (!ready.every(({ hints }) => hints?.[kind]?.length)) return undefined;
    const fitting = ready.filter(({ hints }) => hints![kind]!.some(({ name }) => name === own));
    return orAbsent(fitting.flatMap(({ addresses: [first = ''] }) => parseAddress(first)?.text ?? []).sort());
  };
  return naming('forNodes', node) ?? naming('forZones', zone);
}

/** Lists each distinct set of ports once, so that a claim grows with its endpoints plus its ports. */
function sharePorts(backends: Backend[]): StoredBackends {
  // The backends of one slice share one object.
  const indexByObject = new Map<object, number>();
  const indexByContent = new Map<string, number>();
  const portSets: Ports[] = [];
  const indexOf = (ports: Ports): number => {
    if (indexByObject.has(ports)) return indexByObject.get(ports)!;
    const content = JSON.stringify(Object.entries(ports).sort(([a], [b]) => ascending(a, b)));
    if (!indexByContent.has(content)) indexByContent.set(content, portSets.push(ports) - 1);
    return indexByObject.set(ports, indexByContent.get(content)!).get(ports)!;
  };
  return {
    backends: backends.map((each) => ({ ...each, ports: undefined, portSet: indexOf(each.ports ?? {}) })),
    portSets,
  };
}

/** The backends, with their ports moved to shared `portSets` if the JSON would otherwise be large. */
export function compactBackends(all: Backend[]): StoredBackends {
  const isLarge = all.length > 1 && all.length * Object.keys(all[0]!.ports ?? {}).length > LIMITS.backendPorts;
  return isLarge ? sharePorts(all) : { backends: all };
}

/** The first backends, as many as a claim's status has room for. */
export function storableBackends(all: Backend[]): StoredBackends {
  const { backends, portSets } = compactBackends(all);
  const sizes = new Map<object, number>();
  let [bytes, sets] = [0, 0];
  const tooMany = backends.findIndex(({ ports = {}, ...rest }) => {
    if (!sizes.has(ports)) sizes.set(ports, JSON.stringify({ ports }).length);
    const isNewSet = rest.portSet === sets;
    bytes += sizes.get(ports)! + JSON.stringify(rest).length + (isNewSet ? JSON.stringify(portSets![sets]).length : 0);
    if (bytes <= LIMITS.backendBytes) sets += Number(isNewSet);
    return bytes > LIMITS.backendBytes;
  });
  return { backends: tooMany < 0 ? backends : backends.slice(0, tooMany), portSets: portSets?.slice(0, sets) };
}

/** The endpoints that take new connections: the ready ones, or else the terminating ones. */
export function activeAmong<T extends Pick<Backend, 'state' | 'weight'>>(all: T[]): T[] {
  const having = (wanted: Backend['state']): T[] => all.filter(({ state, weight }) => state === wanted && weight !== 0);
  const ready = having(undefined);
  return ready.length > 0 ? ready : having('Terminating');
}

/** `activeAmong` for a claim's status. It clears `state`, which there means that a backend gets no new connections. */
export const activeBackends = (all: Backend[]): Backend[] =>
  activeAmong(all).map((backend) => (backend.state ? { ...backend, state: undefined } : backend));

/** All that a node needs of a Service, besides its EndpointSlices. */
export function referenceTo({ metadata, spec }: Service, listeners: ActiveListener[]): ServiceReference {
  const declared = new Map(spec.ports?.map(({ name = '', protocol, port }) => [`${port}/${protocol}`, name]));
  const portNames = listeners.flatMap(({ name, protocol, port, targetPort = port }): [string, string][] => {
    const portName = wireProtocols(protocol).flatMap((wire) => declared.get(`${targetPort}/${wire}`) ?? [])[0];
    return portName === undefined ? [] : [[name, portName]];
  });
  return { name: metadata.name, uid: metadata.uid, portNames: Object.fromEntries(portNames) };
}

export interface UnknownTargetPort {
  /** The listener's port. */
  port: number;
  name: string;
}

/**
 * The listeners whose targetPort is a name that no ready pod has, each with that name. Kubernetes lists such pods as
 * ready endpoints, and leaves the port out.
 */
export function unknownTargetPorts(
  service: Service,
  listeners: ActiveListener[],
  slices: readonly EndpointSlice[],
): UnknownTargetPort[] {
  const named = new Map(
    service.spec.ports?.flatMap(({ name = '', targetPort }) =>
      typeof targetPort === 'string' ? [[name, targetPort]] : [],
    ),
  );
  const ready = slices.filter(({ endpoints }) => endpoints?.some(isReady));
  if (named.size === 0 || ready.length === 0) return [];
  for (const { name = '' } of ready.flatMap(({ ports }) => ports ?? [])) named.delete(name);
  const { portNames } = referenceTo(service, listeners);
  return listeners.flatMap(({ name: listener, port }) => {
    const name = Object.hasOwn(portNames, listener) && named.get(portNames[listener]!);
    return name ? { port, name } : [];
  });
}

/** A backend's id, for cookies. No client knows a pod's or a Service's UID, so none can work out an address from it. */
const idOf = (uid: string): string => shortHash(uid, 16);
const TABLE_ID_LENGTH = 8;

/** A pod's id in a slot table. */
export const tableIdOfPod = (uid: string): string => idOf(uid).slice(0, TABLE_ID_LENGTH);

/** An endpoint's two possible ids in a slot table: the first if it is a pod, and otherwise its address. */
export const tableIdsOf = ({ id = '', address }: Backend): [string, string] => [id.slice(0, TABLE_ID_LENGTH), address];

export const isPodOf = ({ uid }: ServiceReference, { id, address }: Backend): boolean =>
  id !== idOf(`${uid} ${address}`);

/** All of a Service's endpoints, the ready ones first, each with its port for every listener. */
export function serviceBackends(service: ServiceReference, slices: readonly EndpointSlice[]): Backend[] {
  const byPortName = new SetMap<string, string>();
  for (const [listener, portName] of Object.entries(service.portNames)) byPortName.add(portName, listener);
  const portsIn = (slice: EndpointSlice): [string, number][] =>
    (slice.ports ?? []).flatMap(({ name = '', port }) =>
      port ? byPortName.get(name).map((listener): [string, number] => [listener, port]) : [],
    );
  const all = slices.flatMap((slice): Backend[] => {
    const entries = portsIn(slice);
    if (entries.length === 0) return [];
    const ports = Object.fromEntries(entries);
    return (slice.endpoints ?? []).flatMap((endpoint) => {
      const {
        addresses: [first = ''],
        nodeName,
        targetRef,
      } = endpoint;
      const address = parseAddress(first)?.text;
      const id = idOf(targetRef?.uid ?? `${service.uid} ${address}`);
      return address ? { address, node: nodeName, state: stateOf(endpoint), ports, id } : [];
    });
  });
  // An address can be in two slices for a moment, or pass from an old pod to a new one, so duplicates are dropped.
  const seen = new Set<string>();
  return STATES.flatMap((state) =>
    all
      .filter((each) => each.state === state && !seen.has(each.address) && seen.add(each.address))
      .sort((a, b) => ascending(a.address, b.address)),
  );
}
