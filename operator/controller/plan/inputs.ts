/** Maps each change in the caches to the claims that must be planned again. */
import type { VipBinding } from '../../api/binding.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { podClaimName } from '../../api/names.ts';
import { type Address, addressOfBinding } from '../../api/values/address.ts';
import { bindingStateOf } from '../../core/ipam/binding-state.ts';
import { selectsOn } from '../../core/placement/node-changes.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import { claimKeyOfGateway } from '../cache/gateway-api.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import { claimSelects } from './egress.ts';

/** The parts of a VipBinding that a plan depends on. */
function factsOf(binding: VipBinding): unknown[] {
  const { nodes, offSubnet, announce, withoutPorts } = binding.spec;
  return [
    nodes,
    offSubnet,
    announce,
    withoutPorts,
    bindingStateOf(binding),
    binding.status?.node,
    binding.status?.backends,
  ];
}

/**
 * Calls the listener with the keys of the claims to plan again. Inventory changes affect every claim, and are not
 * reported here.
 */
export function onPlanInputChange(cluster: Cluster, listener: (keys: string[]) => void): void {
  const { ledger, registry } = cluster;
  const tell = (plans: ClaimPlan[]): void => listener(plans.map(({ state }) => state.key));
  const tellOn = (addresses: (Address | undefined)[]): void =>
    tell(addresses.flatMap((address) => (address ? ledger.on(address) : [])));

  cluster.onRequestChange((key) => listener([key]));
  cluster.services.onChange((key) => (listener([key]), tell(ledger.onService(key))));
  cluster.onPodChange((key) => (listener([podClaimName(key)]), tell(ledger.onPod(key))));
  cluster.onEndpointsChange((key) => tell(ledger.onService(key)));
  cluster.gatewayApi.onChange((gateways) => listener(gateways.map(claimKeyOfGateway)));
  cluster.gatewayApi.onListed(() => {
    tell(ledger.having('gateway'));
    listener(cluster.gatewayApi.gateways.keys().map(claimKeyOfGateway));
  });
  cluster.bindings.onChange((name, now, before) => {
    if (!now || !before || !same(factsOf(now), factsOf(before))) tellOn([addressOfBinding(name)]);
  });
  cluster.dhcpLeases.onChange((name) =>
    tellOn(cluster.bindingsOnLease(name).map(({ metadata }) => addressOfBinding(metadata.name))),
  );
  cluster.onNodeChange((node, change, addresses) => {
    tellOn(addresses);
    if (change.is === 'failure') return tell(ledger.onNode(node));
    tell(
      ledger.having('nodeBackend').filter(({ state }) => selectsOn(state.spec.backend?.nodes?.selector, change.keys)),
    );
  });
  registry.onAcknowledge(() => tell(ledger.having('newPolicy')));
  registry.onReport((_, now, before) => {
    tell([...ledger.having('newPolicy'), ...(same(now.exhausted, before?.exhausted) ? [] : ledger.having('egress'))]);
    listener(now.refusals.map(({ claim }) => claim));
  });

  cluster.namespacePods.onChange((namespace, pods) => {
    if (!pods) return tell(ledger.withEgressIn(namespace));
    tell(
      ledger
        .servicesWithEgressIn(namespace)
        .filter(({ state }) => pods.some((pod) => claimSelects(state, pod, cluster))),
    );
    tell(ledger.onPod(keyOf(pods[0]!.metadata)).filter(({ state }) => state.spec.egress));
  });
  // Only one of the claims that select a pod gets it for egress, so a change of one claim's pods affects the others.
  ledger.onChange((_, now, before) => {
    if (!same(now?.findings?.egress?.pods ?? [], before?.findings?.egress?.pods ?? []))
      tell(ledger.servicesWithEgressIn((now ?? before)!.state.namespace));
  });
}
