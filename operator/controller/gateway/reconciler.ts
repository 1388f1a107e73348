import type { LoadBalancerClaim } from '../../api/claim.ts';
import type { Gateway } from '../../api/gateway.ts';
import { apiVersionOf, Kinds } from '../../api/kinds.ts';
import { gatewayClaimName } from '../../api/names.ts';
import { formerOfGateway } from '../../api/requests/former.ts';
import type { GatewayRequest } from '../../api/requests/gateway-request.ts';
import { gatewayStatusOf } from '../../core/gateway/status.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { claimKeyOfGateway } from '../cache/gateway-api.ts';
import type { Context } from '../context.ts';
import { gatewayKeyOfClaim, isGeneratedFor, ownerUid, writeClaim } from '../origin/generated-claims.ts';
import { Reconciler } from '../reconciler.ts';

/** Keeps one claim for each Gateway of Berth's, and the Gateway's status in step with that claim's. */
export class GatewayReconciler extends Reconciler {
  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { gatewayApi, claims } = context.cluster;
    const ofClaims = (some: (LoadBalancerClaim | undefined)[]): void =>
      queue.addAll(some.flatMap((claim) => (claim && gatewayKeyOfClaim(claim)) ?? []));
    gatewayApi.onChange((keys) => queue.addAll(keys));
    gatewayApi.gateways.onChange((key) => queue.add(key));
    claims.onChange((_, now, before) => ofClaims([now, before]));
    gatewayApi.onListed(() => {
      queue.addAll(gatewayApi.gateways.keys());
      ofClaims(claims.values());
    });
  }

  protected async reconcile(key: string): Promise<void> {
    const { cluster, client } = this.context;
    const { gatewayApi } = cluster;
    if (!gatewayApi.isListed) return;
    const [gateway, existing] = [gatewayApi.own(key), cluster.claims.get(claimKeyOfGateway(key))];
    const claim = existing && isGeneratedFor(existing, 'gateway', gateway) ? existing : undefined;
    if (claim && (!gateway || (ownerUid(claim) ?? gateway.metadata.uid) !== gateway.metadata.uid))
      return this.#release(key, claim);
    if (!gateway) return;

    const request = gatewayApi.requestOf(gateway);
    if (existing && !claim) {
      const message = `a hand-written LoadBalancerClaim has the name ${existing.metadata.name}; rename it`;
      request.refusal = { reason: 'InvalidParameters', message };
    }
    const isWanted = !request.refusal && !!request.spec.listeners && !gateway.metadata.deletionTimestamp;
    const written = claim || isWanted ? await this.#writeClaim(gateway, request, claim) : undefined;
    const isCurrent = written?.status?.observedGeneration === written?.metadata.generation;
    const status = gatewayStatusOf(
      gateway,
      request,
      isCurrent ? (written ? written.status : {}) : undefined,
      gatewayApi.objects,
    );
    if (!same(status, gateway.status))
      gatewayApi.gateways.learn(await client.replace(Kinds.gateway, { ...gateway, status }, 'status'));
  }

  #writeClaim(
    gateway: Gateway,
    request: GatewayRequest,
    claim: LoadBalancerClaim | undefined,
  ): Promise<LoadBalancerClaim> {
    const { name, uid, labels } = gateway.metadata;
    const generated = {
      name: gatewayClaimName(name),
      source: 'gateway' as const,
      origin: gateway,
      owner: { apiVersion: apiVersionOf(Kinds.gateway), kind: Kinds.gateway.kind, name, uid },
      labels: { ...labels, ...gateway.spec.infrastructure?.labels },
      former: () => formerOfGateway(gateway),
    };
    return writeClaim(this.context, { ...generated, ...request }, claim);
  }

  /**
   * Deletes a claim whose Gateway is gone, replaced or no longer Berth's. If the Gateway still shows the claim's
   * addresses, its status is cleared first.
   */
  async #release(key: string, claim: LoadBalancerClaim): Promise<void> {
    const { cluster, client } = this.context;
    const gateway = cluster.gatewayApi.gateways.get(key);
    const shown = gateway?.status?.addresses?.map(({ value }) => value);
    if (
      gateway &&
      gateway.metadata.uid === ownerUid(claim) &&
      shown &&
      same(
        shown,
        claim.status?.addresses?.map(({ address }) => address),
      )
    )
      await client.replace(Kinds.gateway, { ...gateway, status: {} }, 'status');
    await client.delete(Kinds.claim, claim);
  }
}
