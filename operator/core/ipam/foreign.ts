/** Detects another load balancer in the cluster, only from evidence that a tenant cannot write. */
import type { Service } from '../../api/kubernetes.ts';
import { ForeignAnnotation, Label, ServiceResult } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import type { Address } from '../../api/values/address.ts';
import { parseBoolean } from '../../api/values/text.ts';
import type { Inventory } from './inventory.ts';

/**
 * Whether an address in a Service's status, which its annotation does not name, is another load balancer's. A node's
 * own address does not count, as k3s's ServiceLB shows those.
 */
export const isForeign = (address: Address, { allocations, pools, network }: Inventory): boolean =>
  !(pools.listing(address) ?? allocations.bindingStateOf(address)) && !network.isOfNode(address);

/** The part of `showsOtherBalancer` that the Service alone decides. */
export function mayShowOtherBalancer(service: Service): boolean {
  const { metadata, spec } = service;
  if (spec.type !== 'LoadBalancer' || spec.loadBalancerClass) return false;
  const { [ServiceResult.vip]: own, [ForeignAnnotation.ignore]: ignore = '' } = metadata.annotations ?? {};
  return !own && !parseBoolean(ignore) && shownAddresses(service).length > 0;
}

/** Whether the Service shows that another load balancer serves the Services with no `loadBalancerClass`. */
export const showsOtherBalancer = (service: Service, inventory: Inventory): boolean =>
  mayShowOtherBalancer(service) && shownAddresses(service).some((address) => isForeign(address, inventory));

/** Whether `berth adopt` made the pool, so that its addresses are still the other load balancer's too. */
export const isForAdopted = (pool: VipPool | undefined): boolean => !!pool?.metadata.labels?.[Label.adopt];
