/** What tells of another load balancer in the cluster. A tenant can write none of it. */
import type { Service } from '../../api/kubernetes.ts';
import { ForeignAnnotation, Label, ServiceResult } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import type { Address } from '../../api/values/address.ts';
import { parseBoolean } from '../../api/values/text.ts';
import type { Inventory } from './inventory.ts';

/** Of an address in a Service's status that its annotation does not name. k3s's ServiceLB shows the nodes' own. */
export const isForeign = (address: Address, { allocations, pools, network }: Inventory): boolean =>
  !(pools.listing(address) ?? allocations.bindingStateOf(address)) && !network.isOfNode(address);

/** The part of `showsOtherBalancer` that the Service alone decides. */
export function mayShowOtherBalancer(service: Service): boolean {
  const { metadata, spec } = service;
  if (spec.type !== 'LoadBalancer' || spec.loadBalancerClass) return false;
  const { [ServiceResult.vip]: own, [ForeignAnnotation.ignore]: ignore = '' } = metadata.annotations ?? {};
  return !own && !parseBoolean(ignore) && shownAddresses(service).length > 0;
}

/** Whether the Service shows that another load balancer takes those with no class. */
export const showsOtherBalancer = (service: Service, inventory: Inventory): boolean =>
  mayShowOtherBalancer(service) && shownAddresses(service).some((address) => isForeign(address, inventory));

/** The pool's addresses are still the other load balancer's too. */
export const isForAdopted = (pool: VipPool | undefined): boolean => !!pool?.metadata.labels?.[Label.adopt];
