import { backendServicesOf } from '../../api/claim.ts';
import { namedBy, serviceKeyOf } from '../../api/kubernetes.ts';
import { podOfClaim } from '../../api/names.ts';
import type { Address } from '../../api/values/address.ts';
import { endpointNodes, podNameAt } from '../../core/forwarding/endpoints.ts';
import { entryKey } from '../../kube/records.ts';
import { same } from '../../lib/same.ts';
import type { EndpointLookup } from '../inspect/inspector.ts';
import type { Caches } from './caches.ts';

/** Looks up a claim's pods when its traffic is read. The rules have no pod names, and under kube-proxy no backends. */
export function endpointDirectory({ records, slices, slicesOf }: Caches): EndpointLookup {
  const slicesOfClaim = (claim: string, vip: Address): ReturnType<typeof slicesOf> => {
    const { accepted = {}, routes } = records.get(entryKey(claim, vip))?.entry ?? {};
    return backendServicesOf(namedBy(claim).namespace!, accepted, routes).flatMap(slicesOf);
  };
  return {
    podAt: ({ claim, vip }, address) =>
      podOfClaim(namedBy(claim).name) ?? podNameAt(slicesOfClaim(claim, vip), address),
    lacksPods: ({ claim, vip }) => {
      const own = slicesOfClaim(claim, vip);
      return own.length > 0 && Object.values(endpointNodes(own)).flat().length === 0;
    },
    onNewPorts: (listener) =>
      slices.onChange((_, now, before) => {
        if (now?.ports && before?.ports && !same(now.ports, before.ports)) listener(serviceKeyOf(now));
      }),
  };
}
