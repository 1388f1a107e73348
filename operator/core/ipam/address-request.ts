import { type Address, FAMILIES, type Family, parsePrefixed, type Prefixed } from '../../api/values/address.ts';
import { type ClaimSpec, formatListener, wantsDhcp } from '../../api/claim.ts';
import { quote } from '../../api/values/text.ts';
import { readSourceRanges } from '../forwarding/source-ranges.ts';
import { ListenerIndex } from './listener-index.ts';
import { wantedListeners } from './sharing.ts';
import type { ClaimState } from './claim-state.ts';

/** The parsed request of a claim that is not a pod's. */
export interface AddressRequest {
  families: Family[];
  addresses: Partial<Record<Family, Prefixed>>;
  errors: string[];
}

function listenerErrors(claim: Pick<ClaimState, 'spec'>): string[] {
  const portless = (claim.spec.backend ? (claim.spec.listeners ?? []) : []).filter(({ port }) => !port);
  const listeners = wantedListeners(claim);
  const earlier = new ListenerIndex();
  const repeats = listeners.filter((listener) => {
    const repeated = earlier.clashingWith(listener).length > 0;
    earlier.add(listener);
    return repeated;
  });
  return [
    ...portless.map(({ name }) => `listener ${quote(name)} needs a port; only a pod's are allocated`),
    ...listeners.filter(({ count = 1 }) => count > 1).map(({ name }) => `listener ${quote(name)}: count is for pods`),
    ...repeats.map((listener) => `${formatListener(listener)} is listed twice`),
  ];
}

export const namesAddress = ({ addresses = [] }: ClaimSpec, address: Address): boolean =>
  addresses.some((text) => parsePrefixed(text)?.address.text === address.text);

const egressErrors = ({ egress }: ClaimSpec): string[] =>
  readSourceRanges(egress?.to).invalid.map((text) => `the egress destination ${quote(text)} is not a CIDR`);

export function readRequest(claim: Pick<ClaimState, 'spec' | 'ownsService'>): AddressRequest {
  const { spec } = claim;
  const errors = listenerErrors(claim);
  const addresses: AddressRequest['addresses'] = {};
  for (const text of spec.addresses ?? []) {
    const wanted = parsePrefixed(text);
    if (!wanted) errors.push(`${quote(text)} is not an address; write it like 192.0.2.10 or 2001:db8::10`);
    else if (addresses[wanted.address.family])
      errors.push(`${quote(text)} is a second ${wanted.address.family} address; ask for one`);
    else addresses[wanted.address.family] = wanted;
  }
  const asked = FAMILIES.filter((family) => addresses[family]);
  const listed = spec.ipFamilies?.length ? spec.ipFamilies : asked;
  // A Service's `ipFamilies` already lists all that its cluster can route, so its policy adds no family.
  const dual = !claim.ownsService && spec.ipFamilyPolicy?.endsWith('DualStack');
  const families = [...new Set<Family>([...listed, ...(dual ? FAMILIES : [])])];
  if (families.length === 0) families.push('IPv4');
  for (const family of asked.filter((candidate) => !families.includes(candidate))) {
    errors.push(
      `${addresses[family]?.address.text} is ${family}, which is not in ipFamilies; set ipFamilyPolicy or remove it`,
    );
  }
  if (wantsDhcp(spec)) delete addresses.IPv4;
  return { families, addresses, errors: [...errors, ...egressErrors(spec)] };
}
