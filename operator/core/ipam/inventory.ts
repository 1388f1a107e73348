import type { Labels } from '../../api/kubernetes.ts';
import type { Finding } from '../../api/reasons.ts';
import type { Address, Family } from '../../api/values/address.ts';
import type { Pools } from '../pools/pools.ts';
import type { AllocationIndex } from './allocation-index.ts';
import type { ClusterNetwork } from './network.ts';

/** What an allocation wants of an outside pool. */
export interface Ask {
  pool: string;
  family: Family;
  address?: Address;
}

/** Everything that an allocation depends on, besides the claim. */
export interface Inventory {
  pools: Pools;
  network: ClusterNetwork;
  allocations: AllocationIndex;
  namespaceLabels: (namespace: string) => Labels | undefined;
  /** Why an address in use may no longer be used, as when its DHCP lease has ended. */
  whyLapsed?: (address: Address) => Finding | undefined;
  /** An outside source's answer, if there is one yet. The caller must make sure that the source is asked. */
  answerTo?: (ask: Ask) => Address | Finding | undefined;
}
