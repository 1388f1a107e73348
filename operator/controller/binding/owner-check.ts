/** Decides when an address is released. There are no finalizers, so this also covers deletions that nobody saw. */
import type { Address } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { isServed, shownAddresses } from '../../api/requests/service-request.ts';
import type { Context } from '../context.ts';

/** A hostname stands for the address only until the Service's claim says which it has. */
function stillShows(
  service: Service | undefined,
  claim: LoadBalancerClaim | undefined,
  address: Address,
  { settings }: Context,
): boolean {
  if (!service || !isServed(service, settings)) return false;
  if (!claim?.status && service.status?.loadBalancer?.ingress?.some(({ hostname }) => hostname)) return true;
  return shownAddresses(service).some(({ text }) => text === address.text);
}

/** Whether an owner that has no claim on the address may be about to have one, going by the caches. */
export function ownerMayReturn(address: Address, { spec: { owner } }: VipBinding, context: Context): boolean {
  if (!owner) return false;
  const key = keyOf(owner);
  const { services, claims } = context.cluster;
  return context.undecided.has(key) || stillShows(services.get(key), claims.get(key), address, context);
}

/** Whether the owner has let go. A cache may be behind, so unless it has seen the owner go, the API server is asked. */
export async function confirmReleased(
  address: Address,
  { spec: { owner } }: VipBinding,
  context: Context,
): Promise<boolean> {
  if (!owner) return true;
  const [key, { deletedClaims, deletedServices }] = [keyOf(owner), context.cluster];
  if (deletedClaims.uidOf(key) === owner.uid && deletedServices.uidOf(key)) return true;
  const claim = await context.client.get(Kinds.claim, owner);
  if (claim?.status?.addresses?.some((grant) => grant.address === address.text)) return false;
  return !stillShows(await context.client.get(Kinds.service, owner), claim, address, context);
}
