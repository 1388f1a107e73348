/** `berth renumber`: gives Services addresses of another pool. It annotates their claims, and edits no Service. */
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { namedBy } from '../../api/kubernetes.ts';
import { Annotation } from '../../api/names.ts';
import { type Address, parsePrefixed } from '../../api/values/address.ts';
import { quote } from '../../api/values/text.ts';
import { namesAddress } from '../../core/ipam/address-request.ts';
import { type ClaimState, isPod } from '../../core/ipam/claim-state.ts';
import type { Pool } from '../../core/pools/pool.ts';
import type { Inventory } from '../../core/ipam/inventory.ts';
import { usageOf } from '../../core/pools/capacity.ts';
import { whyPassedOver } from '../../core/pools/pool-access.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import { type MaintenanceFlags, type Plan, readForPlan, runPlan } from './plan.ts';

const POLL_MS = 100;

export interface RenumberFlags extends MaintenanceFlags {
  /** The pool to leave. If absent, the addresses that are in no pool are renumbered. */
  from?: string;
  to: string;
}

interface Renumbering {
  claim: string;
  address: Address;
  pool: string;
}

function whyClaimStays(claim: ClaimState, address: Address, pool: Pool, inventory: Inventory): string | undefined {
  const { key, spec, grants } = claim;
  if (isPod(claim)) return 'pods have it; exclude it from its pool, and replace them';
  if (namesAddress(spec, address)) return `${key} asks for this very address; edit that`;
  if (spec.pools?.length && !spec.pools.includes(pool.name))
    return `${key} names other pools; add ${pool.name} to them`;
  const scheme = spec.scheme ?? grants.find((grant) => grant.address.text === address.text)?.scheme;
  const asking = { ...claim, spec: { ...spec, pools: [pool.name], scheme } };
  const closed = whyPassedOver(pool, asking, address.family, inventory);
  return closed && `${key}: ${closed.message}`;
}

/** Why an address cannot be renumbered, if it cannot. Claims that share an address move together or not at all. */
function whyStays(address: Address, pool: Pool, inventory: Inventory): string | undefined {
  const claims = inventory.allocations.claimsOn(address);
  const bound = claims.map((claim) => whyClaimStays(claim, address, pool, inventory)).find(Boolean);
  const keyless = claims.length > 1 && claims.find(({ spec }) => !spec.sharingKey);
  return bound ?? (keyless ? `${keyless.key} shares it without a key; give all who share it one` : undefined);
}

const annotate = ({ client }: Connection, claim: string, value: string | null): Promise<unknown> =>
  client.patch(Kinds.claim, namedBy(claim), { metadata: { annotations: { [Annotation.renumber]: value } } });

/** Renumbers one claim, and returns its new address, or undefined if the claim is gone or has no address. */
async function change(
  connection: Connection,
  { claim, address, pool }: Renumbering,
  timeoutMs: number,
): Promise<string | undefined> {
  const read = () => connection.client.get(Kinds.claim, namedBy(claim));
  if (!(await read())) return undefined;
  await annotate(connection, claim, `${pool},${address.text}`);
  for (const deadline = performance.now() + timeoutMs; ; await sleep(POLL_MS)) {
    const { addresses, conditions } = (await read())?.status ?? {};
    if (!addresses) return undefined;
    const now = addresses.find((grant) => parsePrefixed(grant.address)?.address.family === address.family)?.address;
    if (now === address.text && performance.now() < deadline) continue;
    await annotate(connection, claim, null);
    if (now !== address.text) return now;
    const allocated = findCondition(conditions, 'Allocated');
    throw new Error(
      `${claim} keeps ${now}: ${allocated?.status === 'False' ? allocated.message : 'no controller answered in time'}`,
    );
  }
}

export async function renumber(connection: Connection, flags: RenumberFlags): Promise<boolean> {
  const { inUse, inventory } = await readForPlan(connection);
  const { pools, allocations } = inventory;
  const missing = [flags.from, flags.to].find((name) => name !== undefined && !pools.named(name));
  if (missing !== undefined)
    throw new Error(`there is no pool ${quote(missing)}; for the addresses of a deleted one, pass --stranded`);
  if (flags.from === flags.to) throw new Error('--from and --to name the same pool');
  const pool = pools.named(flags.to)!;

  const plan: Plan = { steps: [], staying: [] };
  const changes: Renumbering[] = [];
  const [IPv4, IPv6] = (['IPv4', 'IPv6'] as const).map((family) =>
    Number(usageOf(pool, family, allocations)?.free ?? Infinity),
  );
  const free = { IPv4: IPv4!, IPv6: IPv6! };
  for (const { address } of inUse.filter((each) => pools.listing(each.address)?.name === flags.from)) {
    // The address's owner comes first, so that the other claims can follow it by their sharing key.
    const claims = allocations.claimsOn(address).map(({ key }) => key);
    if (claims.length === 0) continue;
    const why =
      whyStays(address, pool, inventory) ??
      (free[address.family]-- > 0 ? undefined : `pool ${pool.name} has no address left`);
    if (why) plan.staying.push({ address: address.text, why });
    else {
      plan.steps.push({
        address: address.text,
        change: `gives way to one of pool ${pool.name}`,
        endsConnectionsOf: claims,
      });
      changes.push(...claims.map((claim) => ({ claim, address, pool: pool.name })));
    }
  }

  const carryOut: Plan['carryOut'] = async (tell) => {
    for (const [index, each] of changes.entries()) {
      const now = await change(connection, each, flags.timeout * 1000);
      tell(
        `${index + 1}/${changes.length} ${each.claim} ${now ? `has ${now} in place of ${each.address.text}` : 'is gone'}`,
      );
    }
    return `Renumbered ${plan.steps.length} of ${plan.steps.length + plan.staying.length} addresses.`;
  };
  return runPlan({ ...plan, carryOut: changes.length > 0 ? carryOut : undefined }, flags);
}
