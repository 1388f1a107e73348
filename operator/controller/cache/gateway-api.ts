import { EventEmitter } from 'node:events';
import { backendRefsOf, type Gateway, gatewayKeysOf, type GatewayRoute, ROUTE_PROTOCOLS } from '../../api/gateway.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf, namedBy, type Resource, type Service } from '../../api/kubernetes.ts';
import { GATEWAY_CONTROLLER, gatewayClaimName } from '../../api/names.ts';
import { type GatewayRequest, readGateway } from '../../api/requests/gateway-request.ts';
import type { GatewayObjects } from '../../core/gateway/attachment.ts';
import { classErrorOf } from '../../core/gateway/status.ts';
import type { Follow } from '../../kube/operator.ts';
import { Store } from '../../kube/store.ts';
import { same } from '../../lib/same.ts';

export function claimKeyOfGateway(key: string): string {
  const { namespace, name } = namedBy(key);
  return keyOf({ namespace, name: gatewayClaimName(name) });
}

const isEdit = (now: Resource | undefined, before: Resource | undefined): boolean =>
  now?.metadata.uid !== before?.metadata.uid || now?.metadata.generation !== before?.metadata.generation;

function routeCache(
  store: Store<GatewayRoute>,
): Record<'to' | 'in' | 'reaching' | 'reachingInto', (term: string) => GatewayRoute[]> & { store: typeof store } {
  return {
    store,
    to: store.index(gatewayKeysOf),
    in: store.index(({ metadata }) => metadata.namespace),
    reaching: store.index((route) => backendRefsOf(route).map(keyOf)),
    reachingInto: store.index((route) => backendRefsOf(route).map(({ namespace }) => namespace)),
  };
}

/** The caches of the Gateway API. They are empty in a cluster without its CRDs. */
export class GatewayApi {
  readonly classes = new Store(Kinds.gatewayClass);
  readonly gateways = new Store(Kinds.gateway);
  readonly routes = { TCP: routeCache(new Store(Kinds.tcpRoute)), UDP: routeCache(new Store(Kinds.udpRoute)) };
  readonly objects: GatewayObjects;
  /** Whether every list is complete. Until then a route or grant may only seem missing, so no Gateway is touched. */
  isListed = false;
  readonly #grants = new Store(Kinds.referenceGrant);
  readonly #stores = [this.classes, this.gateways, this.routes.TCP.store, this.routes.UDP.store, this.#grants];
  readonly #events = new EventEmitter<{ change: [gateways: string[]]; listed: [] }>();

  /** Construct this before the stores are filled, so that it sees all their changes. */
  constructor(services: Store<Service>, namespaces: Store<Resource>) {
    this.objects = {
      routesTo: (protocol, gateway) => this.routes[protocol].to(gateway),
      grantsIn: this.#grants.index(({ metadata }) => metadata.namespace),
      service: (key) => services.get(key),
      namespaceLabels: (name) => namespaces.get(name)?.metadata.labels,
    };
    const tell = (gateways: string[]): void => void this.#events.emit('change', gateways);
    const tellOf = (index: 'in' | 'reaching' | 'reachingInto', term: string): void =>
      tell(ROUTE_PROTOCOLS.flatMap((protocol) => this.routes[protocol][index](term).flatMap(gatewayKeysOf)));
    const ofClass = this.gateways.index(({ spec }) => spec.gatewayClassName);
    this.gateways.onChange((key, now, before) => isEdit(now, before) && tell([key]));
    this.classes.onChange(
      (name, now, before) => isEdit(now, before) && tell(ofClass(name).map(({ metadata }) => keyOf(metadata))),
    );
    for (const { store } of Object.values(this.routes))
      store.onChange(
        (_, now, before) =>
          isEdit(now, before) && tell([now, before].flatMap((route) => (route ? gatewayKeysOf(route) : []))),
      );
    this.#grants.onChange((key) => tellOf('reachingInto', namedBy(key).namespace!));
    services.onChange((key) => tellOf('reaching', key));
    namespaces.onChange(
      (name, now, before) => same(now?.metadata.labels, before?.metadata.labels) || tellOf('in', name),
    );
  }

  /** The kinds whose CRDs are not installed. */
  get missing(): string[] {
    return this.#stores.flatMap(({ isAbsent, kind }) => (isAbsent ? kind.kind : []));
  }

  /** Starts the watches. The controller does not await their lists, so they never delay a Service. */
  async follow(follow: Follow): Promise<void> {
    await Promise.all(this.#stores.map((store) => follow(store as unknown as Store<Resource>)));
    this.isListed = true;
    this.#events.emit('listed');
  }

  /** The listener gets the keys of the Gateways whose routes or backends may have changed. */
  onChange(listener: (gateways: string[]) => void): void {
    this.#events.on('change', listener);
  }

  onListed(listener: () => void): void {
    this.#events.on('listed', listener);
  }

  /** The Gateway, if its class is Berth's. */
  readonly own = (key: string): Gateway | undefined => {
    const gateway = this.gateways.get(key);
    return this.classes.get(gateway?.spec.gatewayClassName ?? '')?.spec.controllerName === GATEWAY_CONTROLLER
      ? gateway
      : undefined;
  };

  /** Parses a Gateway, whose class must be Berth's. */
  requestOf(gateway: Gateway): GatewayRequest {
    return readGateway(gateway, classErrorOf(this.classes.get(gateway.spec.gatewayClassName)!));
  }
}
