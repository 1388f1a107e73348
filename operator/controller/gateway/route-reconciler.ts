import { ROUTE_PROTOCOLS, type RouteProtocol } from '../../api/gateway.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { routeParentsOf } from '../../core/gateway/status.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** Writes Berth's entries in the status of each TCPRoute and UDPRoute. */
export class RouteReconciler extends Reconciler {
  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { gatewayApi } = context.cluster;
    for (const protocol of ROUTE_PROTOCOLS) {
      const { store, to } = gatewayApi.routes[protocol];
      const add = (keys: string[]): void => queue.addAll(keys.map((key) => `${protocol} ${key}`));
      store.onChange((key) => add([key]));
      gatewayApi.onChange((gateways) => add(gateways.flatMap(to).map(({ metadata }) => keyOf(metadata))));
      gatewayApi.onListed(() => add(store.keys()));
    }
  }

  protected async reconcile(job: string): Promise<void> {
    const { gatewayApi } = this.context.cluster;
    const [protocol, key] = job.split(' ') as [RouteProtocol, string];
    const { store } = gatewayApi.routes[protocol];
    const route = store.get(key);
    if (!route || !gatewayApi.isListed) return;
    const parents = routeParentsOf({ protocol, route }, gatewayApi.own, gatewayApi.objects);
    if (!same(parents, route.status?.parents ?? []))
      store.learn(await this.context.client.replace(store.kind, { ...route, status: { parents } }, 'status'));
  }
}
