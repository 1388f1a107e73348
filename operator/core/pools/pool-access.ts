/** Which pools a claim may draw from. */
import { wantsDhcp } from '../../api/claim.ts';
import { DHCP_ADDRESS } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import type { Address, Family } from '../../api/values/address.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { includes } from '../../lib/intervals.ts';
import type { ClaimState, Grant } from '../ipam/claim-state.ts';
import type { Inventory } from '../ipam/inventory.ts';
import { matches } from '../placement/selector.ts';
import { isBuggy, type Pool } from './pool.ts';

/** Why a pool is closed to this claim. `named` is whether the claim asked for the pool or for an address in it. */
export function whyClosed(pool: Pool, claim: ClaimState, inventory: Inventory, named: boolean): Finding | undefined {
  const { namespaces = [], namespaceSelector, claimSelector } = pool.spec;
  const closed = (why: string): Finding => ({ reason: 'PoolNotAllowed', message: `pool ${pool.name} ${why}` });
  if (pool.fault) return { reason: 'NoPool', message: `pool ${pool.name} is disabled (${pool.fault.message})` };
  const selected = !!namespaceSelector && matches(namespaceSelector, inventory.namespaceLabels(claim.namespace));
  if ((namespaces.length > 0 || namespaceSelector) && !selected && !namespaces.includes(claim.namespace)) {
    return closed(`is closed to namespace ${claim.namespace}; see its namespaces and namespaceSelector`);
  }
  if (!matches(claimSelector, claim.labels)) return closed('has a claimSelector that these labels do not match');
  if (pool.scheme !== (claim.spec.scheme ?? (named ? pool.scheme : 'Internal'))) {
    return closed(`is ${pool.scheme}; ask for that scheme to use it`);
  }
  return undefined;
}

/** Why an address of a pool may not be granted: its lease has ended, or it is reserved or excluded. */
export function whyWithheld(address: Address, pool: Pool, { network, whyLapsed }: Inventory): Finding | undefined {
  const lapsed = whyLapsed?.(address);
  if (lapsed) return lapsed;
  if (includes(pool.open[address.family], address.value) && !isBuggy(pool, address.family, address.value)) return;
  const why = network.whyReserved(address) ?? `withheld by pool ${pool.name} (exclude or avoidBuggyIPs)`;
  return { reason: 'AddressReserved', message: `${address.text} is ${why}; ask for another address` };
}

/** Why a claim does not draw an address of this family from a pool, if it does not. */
export function whyPassedOver(
  pool: Pool,
  claim: ClaimState,
  family: Family,
  inventory: Inventory,
): Finding | undefined {
  const needsDhcp = family === 'IPv4' && wantsDhcp(claim.spec);
  const named = !!claim.spec.pools?.length || needsDhcp;
  const lacks = (why: string): Finding => ({ reason: 'NoPool', message: `pool ${pool.name} ${why}` });
  if (needsDhcp && !pool.spec.dhcp) return lacks(`has no dhcp, which ${DHCP_ADDRESS} asks for`);
  const hasFamily = pool.spec.dhcp ? family === 'IPv4' : pool.outside || pool.ranges[family].length > 0;
  if (!pool.fault && !hasFamily) return lacks(`has no ${family} addresses`);
  const closed = whyClosed(pool, claim, inventory, named);
  return closed ?? (!named && pool.spec.autoAssign === false ? lacks('must be asked for by name') : undefined);
}

/** The pools that a claim may draw an address of this family from, in order, or why there is none. */
export function usablePools(claim: ClaimState, family: Family, inventory: Inventory): Pool[] | Finding {
  const names = claim.spec.pools ?? [];
  const usable: Pool[] = [];
  const passedOver: Finding[] = [];
  for (const name of names.length > 0 ? names : inventory.pools.all.map((pool) => pool.name)) {
    const pool = inventory.pools.named(name);
    const missing: Finding = { reason: 'NoPool', message: `there is no pool ${quote(name)}` };
    const why = pool ? whyPassedOver(pool, claim, family, inventory) : missing;
    if (why) passedOver.push(why);
    else if (pool) usable.push(pool);
  }
  if (usable.length > 0) return usable;
  const reason = passedOver.some((why) => why.reason === 'PoolNotAllowed') ? 'PoolNotAllowed' : 'NoPool';
  const causes = someOf(passedOver.map(({ message }) => message)) || 'there is no VipPool';
  return { reason, message: `no pool offers an ${family} address: ${causes}; add a pool or ask for another` };
}

/** Whether a claim's pools and scheme still allow what it was granted. A pool's edit never makes this false. */
export function stillWanted(grant: Grant, { spec }: ClaimState, { pools }: Inventory): boolean {
  const now = pools.containing(grant.address);
  const inPools = !spec.pools?.length || spec.pools.some((name) => name === grant.pool || name === now?.name);
  if (now && !now.spec.dhcp && grant.address.family === 'IPv4' && wantsDhcp(spec)) return false;
  return inPools && (!spec.scheme || spec.scheme === grant.scheme || spec.scheme === now?.scheme);
}

/** Updates a kept grant to the pool that contains its address now, as far as that leaves `stillWanted` true. */
export function refreshed(grant: Grant, { spec }: ClaimState, { pools }: Inventory): Grant {
  const now = pools.containing(grant.address);
  if (!now) return grant;
  const pool = !spec.pools?.length || spec.pools.includes(now.name) ? now.name : grant.pool;
  return { ...grant, pool, scheme: spec.scheme === grant.scheme ? grant.scheme : now.scheme };
}
