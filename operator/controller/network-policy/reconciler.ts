import { Kinds } from '../../api/kinds.ts';
import type { Finding } from '../../api/reasons.ts';
import {
  namesAddresses,
  selectorText,
  sourcesOfNode,
  whyClientsAreRefused,
} from '../../core/forwarding/network-policies.ts';
import { withinPool } from '../../core/forwarding/source-ranges.ts';
import { trimSelectable } from '../../kube/trim.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import { subjectOf } from '../origin/generated-claims.ts';
import { Reconciler } from '../reconciler.ts';

const isDirectService = (plan: ClaimPlan | undefined): boolean =>
  !!plan?.rules.service && plan.rules.forwarding?.mode === 'Direct';

/** The parts of a plan that the warning depends on. */
const factsOf = (plan: ClaimPlan | undefined): unknown[] => [
  isDirectService(plan),
  plan?.rules.sourceRanges,
  !!plan?.findings?.backends.length,
];

/** Records a Warning Event if a NetworkPolicy admits the nodes to a direct Service's pods, but not its clients. */
export class NetworkPolicyReconciler extends Reconciler {
  /** The last warning recorded for each claim. */
  readonly #lastWarnings = new Map<string, string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { ledger, networkPolicies } = context.cluster;
    const directIn = ledger.index((plan) => (isDirectService(plan) ? plan.state.namespace : undefined));
    ledger.onChange((key, now, before) => {
      if ([now, before].some(isDirectService) && !same(factsOf(now), factsOf(before))) queue.add(key);
    });
    networkPolicies.onChange((_, now, before) =>
      queue.addAll(directIn((now ?? before)!.metadata.namespace!).map(({ state }) => state.key)),
    );
  }

  protected async reconcile(key: string): Promise<void> {
    const { cluster, events } = this.context;
    const [plan, claim] = [cluster.ledger.get(key), cluster.claims.get(key)];
    const finding = plan && isDirectService(plan) ? await this.#findingOn(plan) : undefined;
    if (!finding || !claim) return void this.#lastWarnings.delete(key);
    if (this.#lastWarnings.get(key) !== finding.message) events.record('Warning', subjectOf(claim, cluster), finding);
    this.#lastWarnings.set(key, finding.message);
  }

  async #findingOn({ state: { namespace, grants }, rules }: ClaimPlan): Promise<Finding | undefined> {
    const { cluster, client } = this.context;
    const policies = cluster.policiesIn(namespace);
    const selector = cluster.services.get(`${namespace}/${rules.service!.name}`)?.spec.selector;
    if (!selector || !policies.some(namesAddresses)) return undefined;
    const scope = { namespace, labelSelector: selectorText(selector), resourceVersion: '0' as const };
    const { items } = await client.list(Kinds.pod, scope, trimSelectable);
    return whyClientsAreRefused({
      policies,
      pods: items.map(({ metadata }) => metadata.labels ?? {}),
      families: grants.map(({ address }) => address.family),
      nodeAddresses: cluster.registry.members.flatMap(({ internal, podRanges }) => sourcesOfNode(internal, podRanges)),
      sourceRanges: withinPool(
        rules.sourceRanges,
        cluster.inventory.pools.listing(grants[0]!.address)?.spec.sourceRanges,
      ),
    });
  }
}
