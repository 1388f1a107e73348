import { Kinds } from '../../api/kinds.ts';
import { GATEWAY_CONTROLLER } from '../../api/names.ts';
import { classStatusOf } from '../../core/gateway/status.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** Installing or removing a CRD changes no watched object, so each GatewayClass is reconciled this often. */
const REVIEW_MS = 5000;

/** Writes the status of each GatewayClass that names Berth. */
export class GatewayClassReconciler extends Reconciler {
  constructor(context: Context, queue: Queue) {
    super(context, queue);
    context.cluster.gatewayApi.classes.onChange((name) => queue.add(name));
  }

  protected async reconcile(name: string): Promise<Outcome> {
    const { classes, missing } = this.context.cluster.gatewayApi;
    const gatewayClass = classes.get(name);
    if (gatewayClass?.spec.controllerName !== GATEWAY_CONTROLLER) return;
    const status = classStatusOf(gatewayClass, missing);
    if (!same(status, gatewayClass.status))
      classes.learn(await this.context.client.replace(Kinds.gatewayClass, { ...gatewayClass, status }, 'status'));
    return { againInMs: REVIEW_MS };
  }
}
