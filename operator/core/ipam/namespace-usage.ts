import type { Family } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { type ClaimState, isPod } from './claim-state.ts';
import { portCount } from '../../api/claim.ts';

/** Counts what each namespace uses of each pool: its pods' ports, and its other claims' addresses. */
export class NamespaceUsage {
  readonly #claims = new Map<string, ClaimState>();
  readonly #ports = new Counts<string>();
  readonly #addresses = new Map<string, Counts<string>>();

  set(key: string, claim: ClaimState | undefined): void {
    const before = this.#claims.get(key);
    if (before) this.#count(before, -1);
    if (claim) this.#count(claim, 1);
    if (claim) this.#claims.set(key, claim);
    else this.#claims.delete(key);
  }

  /** How many of a pool's ports the other claims in this claim's namespace use. */
  portsBeside({ key, namespace }: ClaimState, pool: string): number {
    const own = this.#claims.get(key);
    const isCounted = own && isPod(own) && own.grants.some((grant) => grant.pool === pool);
    return (this.#ports.get(`${namespace} ${pool}`) ?? 0) - (isCounted ? portCount(own.listeners) : 0);
  }

  /** The pool's addresses that the other claims in this claim's namespace use. */
  addressesBeside({ key, namespace }: ClaimState, pool: string, family: Family): string[] {
    const own = this.#claims.get(key)?.grants.map(({ address }) => address.text);
    const users = this.#addresses.get(`${namespace} ${pool} ${family}`) ?? [];
    return [...users].flatMap(([address, count]) => (count === 1 && own?.includes(address) ? [] : address));
  }

  #count(claim: ClaimState, change: 1 | -1): void {
    const { namespace, grants, listeners } = claim;
    if (isPod(claim)) {
      for (const pool of new Set(grants.map((grant) => grant.pool)))
        this.#ports.add(`${namespace} ${pool}`, change * portCount(listeners));
      return;
    }
    for (const { pool, address } of grants) {
      const key = `${namespace} ${pool} ${address.family}`;
      const users = this.#addresses.get(key) ?? new Counts<string>();
      users.add(address.text, change);
      if (users.size > 0) this.#addresses.set(key, users);
      else this.#addresses.delete(key);
    }
  }
}
