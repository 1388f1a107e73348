/** What the claims on an address ask of the node that holds it. */
import type { Address } from '../../api/values/address.ts';
import type { BindingSpec } from '../../api/binding.ts';
import { type LoadBalancerClaim, needsProxy } from '../../api/claim.ts';
import type { EndpointSlice, Service } from '../../api/kubernetes.ts';
import type { LocalEndpoints, Needs } from './eligibility.ts';
import { endpointNodes } from '../forwarding/endpoints.ts';
import type { Pools } from '../pools/pools.ts';
import { isPod, type ClaimState } from '../ipam/claim-state.ts';

/** Objects by key, and a Service's slices by the Service's. */
export interface Objects {
  claims: { get: (key: string) => LoadBalancerClaim | undefined };
  services: { get: (key: string) => Service | undefined };
  slicesOf: (service: string) => EndpointSlice[];
  inventory: { pools: Pools };
}

function localEndpoints(address: Address, claimStates: ClaimState[], objects: Objects): LocalEndpoints[] {
  return claimStates.flatMap(({ key: claim, namespace, spec }) => {
    // Any node serves a direct Service as well as any other.
    if (objects.claims.get(claim)?.status?.forwarding?.mode === 'Direct') return [];
    const key = `${namespace}/${spec.backend?.service}`;
    if (!spec.backend?.service || objects.services.get(key)?.spec.externalTrafficPolicy !== 'Local') return [];
    const slices = objects.slicesOf(key).filter(({ addressType }) => addressType === address.family);
    return { ...endpointNodes(slices), guest: namespace !== claimStates[0]?.namespace };
  });
}

/** `claims` starts with the owner. */
export function needsOf(
  address: Address,
  claimStates: ClaimState[],
  spec: Pick<BindingSpec, 'interface' | 'offSubnet' | 'record'>,
  objects: Objects,
): Needs {
  const [first] = claimStates;
  const ofServices = first && !isPod(first) ? claimStates : [];
  return {
    address,
    interface: spec.interface,
    offSubnet: spec.offSubnet,
    nodeSelector: objects.inventory.pools.listing(address)?.spec.nodeSelector,
    pin: spec.record?.node ?? first?.spec.nodeName,
    proxied: ofServices.some(({ key }) => needsProxy(objects.claims.get(key)?.status)),
    local: localEndpoints(address, ofServices, objects),
  };
}
