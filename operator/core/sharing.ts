/** The rules for several claims on one address. */
import type { Address, Family } from '../api/address.ts';
import { type ActiveListener, formatListener, wireProtocols } from '../api/claim.ts';
import type { Finding } from '../api/reasons.ts';
import type { Ledger } from './ledger.ts';
import type { Tenant } from './tenant.ts';

export const clash = (a: ActiveListener, b: ActiveListener): boolean =>
  a.port < b.port + (b.count ?? 1) &&
  b.port < a.port + (a.count ?? 1) &&
  wireProtocols(a.protocol).some((protocol) => wireProtocols(b.protocol).includes(protocol));

/** The listeners that a claim asks for, other than a pod's. One with no backend opens none. */
export const wantedListeners = ({ spec }: Tenant): ActiveListener[] =>
  spec.backend ? (spec.listeners ?? []).flatMap(({ port, ...listener }) => (port ? { ...listener, port } : [])) : [];

const othersOn = (address: Address, tenant: Tenant, ledger: Ledger): Tenant[] =>
  ledger.tenantsOf(address).filter(({ uid }) => uid !== tenant.uid);

/** Another tenant's name is given only within its own namespace. */
const describe = (key: string, { namespace }: Tenant): string =>
  key.startsWith(`${namespace}/`) ? key : 'a user in another namespace';

const portConflict = (listener: ActiveListener, address: Address, other: string): Finding => ({
  reason: 'PortConflict',
  message: `${formatListener(listener)} on ${address.text} is taken by ${other}; change the port or stop sharing`,
});

function isInvited(tenant: Tenant, address: Address, ledger: Ledger): boolean {
  const { sharingKey } = tenant.spec;
  const [owner, ...rest] = othersOn(address, tenant, ledger);
  if (!sharingKey || !owner || ledger.isForPods(address)) return false;
  const hasKey = ({ grants }: Tenant): boolean =>
    grants.some((grant) => grant.address.text === address.text && grant.sharingKey === sharingKey);
  if (owner.namespace !== tenant.namespace) return hasKey(owner) && !!owner.spec.shareWith?.includes(tenant.namespace);
  return [owner, ...rest].some((other) => other.namespace === tenant.namespace && hasKey(other));
}

/** The addresses that a claim's key leads to. Those of its own namespace shut out all others. */
export function addressesByKey(tenant: Tenant, family: Family, ledger: Ledger): Address[] {
  const keyed = tenant.spec.sharingKey ? ledger.grantedUnder(tenant.spec.sharingKey) : [];
  const addressesOf = (tenants: Tenant[]): Address[] => {
    const all = tenants.flatMap(({ grants }) => grants.map(({ address }) => address));
    const distinct = [...new Map(all.map((address) => [address.text, address])).values()];
    return distinct.filter((address) => address.family === family && isInvited(tenant, address, ledger));
  };
  const own = addressesOf(keyed.filter(({ namespace }) => namespace === tenant.namespace));
  return own.length > 0 ? own : addressesOf(keyed);
}

/** Only the owner of an address may pin it. */
export function whyNotPinned(tenant: Tenant, address: Address, owner: Tenant | undefined): Finding | undefined {
  const { nodeName } = tenant.spec;
  if (!nodeName || !owner || nodeName === owner.spec.nodeName) return undefined;
  const message = `${address.text} is shared, and only its first owner may pin it; remove the pin or stop sharing`;
  return { reason: 'SharingRefused', message };
}

/** Why a claim may not have an address that it is not on yet. */
export function whyNotJoin(tenant: Tenant, address: Address, ledger: Ledger): Finding | undefined {
  const others = othersOn(address, tenant, ledger);
  const inUse = (by: string, wayOut: string): Finding => ({
    reason: 'AddressInUse',
    message: `${address.text} is in use by ${by}; ${wayOut}`,
  });
  if (ledger.isForPods(address)) return inUse('pods', 'ask for another address');
  const sharers = [tenant, ...others].filter(({ ownsService }) => ownsService).map(({ key }) => key);
  const outsider = ledger.showing(address).find((service) => !sharers.includes(service));
  if (outsider) return inUse(describe(outsider, tenant), 'ask for another address, or wait until that Service lets go');

  const [owner] = others;
  if (!owner) {
    const previous = ledger.deedOf(address)?.owner;
    if (!previous || previous.uid === tenant.uid) return undefined;
    return inUse(describe(previous.key, tenant), 'it is granted once it has been released');
  }
  if (!isInvited(tenant, address, ledger)) {
    const invitation = owner.namespace === tenant.namespace ? '' : ` and be named in its owner's share-with`;
    return inUse(describe(owner.key, tenant), `ask for another, or to share it use the same sharing key${invitation}`);
  }
  for (const listener of wantedListeners(tenant)) {
    const rival = others.find(({ listeners }) => listeners.some((theirs) => clash(theirs, listener)));
    if (rival) return portConflict(listener, address, describe(rival.key, tenant));
  }
  return whyNotPinned(tenant, address, owner);
}

/** Why a listener cannot open on an address that its claim is on. Whoever has the port keeps it. */
export function whyNotListen(
  tenant: Tenant,
  listener: ActiveListener,
  address: Address,
  ledger: Ledger,
): Finding | undefined {
  const all = ledger.tenantsOf(address);
  const place = all.findIndex(({ uid }) => uid === tenant.uid);
  const hasIt = place >= 0 && tenant.listeners.some((own) => formatListener(own) === formatListener(listener));
  const rival = (hasIt ? all.slice(0, place) : all).find(
    ({ uid, listeners }) => uid !== tenant.uid && listeners.some((theirs) => clash(theirs, listener)),
  );
  return rival && portConflict(listener, address, describe(rival.key, tenant));
}
