/** A pool's limits for one namespace. They refuse what is new, and take nothing away. */
import { portCount } from '../../api/claim.ts';
import type { Finding } from '../../api/reasons.ts';
import type { Address, Family } from '../../api/values/address.ts';
import type { ClaimState } from '../ipam/claim-state.ts';
import type { NamespaceUsage } from '../ipam/namespace-usage.ts';
import type { Pool } from './pool.ts';

const exceeded = (pool: Pool, { namespace }: ClaimState, allowed: string, used: number): Finding => ({
  reason: 'QuotaExceeded',
  message: `pool ${pool.name} allows a namespace ${allowed}, and the rest of ${namespace} has ${used}; free some, or have perNamespace raised`,
});

/** Checks the namespace's address quota. `text` is the address that the claim would get, if that is known. */
export function whyNoMoreAddresses(
  pool: Pool,
  claim: ClaimState,
  { family, text }: { family: Family } & Partial<Address>,
  usage: NamespaceUsage,
): Finding | undefined {
  const most = pool.spec.perNamespace?.addresses;
  if (most === undefined) return undefined;
  const used = usage.addressesBeside(claim, pool.name, family);
  if (used.length < most || (text && used.includes(text))) return undefined;
  return exceeded(pool, claim, `${most} ${family} address${most === 1 ? '' : 'es'}`, used.length);
}

export function whyNoMorePorts(pool: Pool, claim: ClaimState, usage: NamespaceUsage): Finding | undefined {
  const most = pool.spec.perNamespace?.ports;
  if (most === undefined) return undefined;
  const [wanted, used] = [portCount(claim.spec.listeners), usage.portsBeside(claim, pool.name)];
  const held = claim.grants.some((grant) => grant.pool === pool.name) ? portCount(claim.listeners) : 0;
  return wanted <= held || used + wanted <= most ? undefined : exceeded(pool, claim, `${most} ports`, used);
}
