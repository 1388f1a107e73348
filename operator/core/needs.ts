/** What the claims on an address ask of the node that holds it. */
import type { Address } from '../api/address.ts';
import type { BindingSpec } from '../api/binding.ts';
import { type LoadBalancerClaim, needsProxy } from '../api/claim.ts';
import type { EndpointSlice, Service } from '../api/kubernetes.ts';
import type { LocalEndpoints, Needs } from './eligibility.ts';
import { endpointNodes } from './endpoints.ts';
import type { Pools } from './pools.ts';
import { isPod, type Tenant } from './tenant.ts';

/** Objects by key, and a Service's slices by the Service's. */
export interface Objects {
  claims: { get: (key: string) => LoadBalancerClaim | undefined };
  services: { get: (key: string) => Service | undefined };
  slicesOf: (service: string) => EndpointSlice[];
  world: { pools: Pools };
}

function localEndpoints(address: Address, tenants: Tenant[], objects: Objects): LocalEndpoints[] {
  return tenants.flatMap(({ namespace, spec }) => {
    const key = `${namespace}/${spec.backend?.service}`;
    if (!spec.backend?.service || objects.services.get(key)?.spec.externalTrafficPolicy !== 'Local') return [];
    const slices = objects.slicesOf(key).filter(({ addressType }) => addressType === address.family);
    return { ...endpointNodes(slices), guest: namespace !== tenants[0]?.namespace };
  });
}

/** `tenants` starts with the owner. */
export function needsOf(
  address: Address,
  tenants: Tenant[],
  spec: Pick<BindingSpec, 'interface' | 'offSubnet' | 'record'>,
  objects: Objects,
): Needs {
  const [first] = tenants;
  const ofServices = first && !isPod(first) ? tenants : [];
  return {
    address,
    interface: spec.interface,
    offSubnet: spec.offSubnet,
    nodeSelector: objects.world.pools.listing(address)?.spec.nodeSelector,
    pin: spec.record?.node ?? first?.spec.nodeName,
    proxied: ofServices.some(({ key }) => needsProxy(objects.claims.get(key)?.status)),
    local: localEndpoints(address, ofServices, objects),
  };
}
