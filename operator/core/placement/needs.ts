/** What the claims on an address ask of the node that holds it. */
import type { Address } from '../../api/values/address.ts';
import type { BindingSpec } from '../../api/binding.ts';
import { proxiedListeners } from '../../api/claim.ts';
import type { EndpointSlice, Service } from '../../api/kubernetes.ts';
import type { LocalEndpoints, Needs } from './candidate.ts';
import { endpointNodes, readyCounts } from '../forwarding/endpoints.ts';
import type { Pools } from '../pools/pools.ts';
import { isPod, type ClaimState } from '../ipam/claim-state.ts';

/** Lookups in the caches. `slicesOf` takes the key of a Service. */
export interface Objects {
  services: { get: (key: string) => Service | undefined };
  slicesOf: (service: string) => EndpointSlice[];
  inventory: { pools: Pools };
}

const slicesFor = ({ family }: Address, service: string, objects: Objects): EndpointSlice[] =>
  objects.slicesOf(service).filter(({ addressType }) => addressType === family);

/** False only if every claim on the address is for a Service with no egress and no endpoint that takes traffic. */
export const hasBackends = (address: Address, claimStates: ClaimState[], objects: Objects): boolean =>
  claimStates.some(({ namespace, spec }) => {
    if (!spec.backend?.service || spec.egress) return true;
    const { ready, terminating } = endpointNodes(slicesFor(address, `${namespace}/${spec.backend.service}`, objects));
    return ready.length + terminating.length > 0;
  });

function localEndpoints(address: Address, claimStates: ClaimState[], objects: Objects): LocalEndpoints[] {
  return claimStates.flatMap(({ mode, namespace, spec }) => {
    // Any node serves a direct Service as well as any other.
    if (mode === 'Direct') return [];
    const key = `${namespace}/${spec.backend?.service}`;
    if (!spec.backend?.service || objects.services.get(key)?.spec.externalTrafficPolicy !== 'Local') return [];
    const slices = slicesFor(address, key, objects);
    return { ...endpointNodes(slices), counts: readyCounts(slices), guest: namespace !== claimStates[0]?.namespace };
  });
}

/** `claimStates` starts with the address's owner. */
export function needsOf(
  address: Address,
  claimStates: ClaimState[],
  spec: Pick<BindingSpec, 'interface' | 'offSubnet' | 'record' | 'announce' | 'routing' | 'nodes'>,
  objects: Objects,
): Needs {
  const [first] = claimStates;
  const { pools } = objects.inventory;
  const pool = pools.listing(address)?.spec;
  const ofServices = first && !isPod(first) ? claimStates : [];
  return {
    address,
    interface: spec.interface,
    offSubnet: spec.offSubnet,
    announce: spec.announce,
    routing: spec.routing,
    nodeSelector: pool?.nodeSelector,
    preferredNodes: pool?.preferredNodes,
    confinedTo: spec.nodes[0] && !pools.containing(address) ? spec.nodes : undefined,
    pin: spec.record?.node ?? first?.spec.nodeName,
    proxied: ofServices.some(({ mode, listeners }) => proxiedListeners(mode, listeners).length > 0),
    local: localEndpoints(address, ofServices, objects),
  };
}
