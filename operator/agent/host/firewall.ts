import { FAMILIES, type Family } from '../../api/address.ts';
import { runPiped } from './command.ts';
import { RulesetMonitor } from './netlink.ts';
import { changeScript, countRules, deleteScript, type Table } from './ruleset.ts';

/** A family with no VIP has no table. */
export type Tables = Partial<Record<Family, Table>>;

/** Keeps Berth's nftables tables. Each change is one transaction, so no packet meets half of one. */
export class Firewall {
  readonly #name: string;
  readonly #guardSeconds: number;
  readonly #monitor = new RulesetMonitor();
  /** What the kernel has, if that is known. */
  #installed?: Tables;
  #renewedAt = -Infinity;
  #applying = false;

  constructor(name: string, guardSeconds: number) {
    this.#name = name;
    this.#guardSeconds = guardSeconds;
  }

  /** Whether the address's guard is in force, and will be for at least this long. */
  guards(family: Family, address: string, seconds: number): boolean {
    const left = this.#guardSeconds - (performance.now() - this.#renewedAt) / 1000;
    return left > seconds && !!this.#installed?.[family]?.sets.vips.has(address);
  }

  /** Notices that somebody has flushed or edited the tables. The next `apply` then writes them afresh. */
  isDamaged(): boolean {
    const installed = this.#installed;
    if (this.#applying || !installed || !this.#monitor.changed()) return false;
    const intact = (family: Family): boolean =>
      !installed[family] || this.#monitor.countRules(family, this.#name) === countRules(family, installed[family]);
    if (FAMILIES.every(intact)) return false;
    this.#installed = undefined;
    return true;
  }

  /** Writes the difference, and if that fails the whole. `renew` restarts the timeouts that all rules hang on. */
  async apply(tables: Tables, renew: boolean): Promise<void> {
    this.#applying = true;
    try {
      await this.#commit(this.#installed, tables, renew);
    } catch (error) {
      if (!this.#installed) throw error;
      await this.#commit(undefined, tables, true);
    } finally {
      this.#applying = false;
    }
  }

  async #commit(before: Tables | undefined, after: Tables, renew: boolean): Promise<void> {
    const started = performance.now();
    const script = FAMILIES.flatMap((family) => {
      const table = after[family];
      if (table)
        return changeScript(family, before?.[family], table, {
          name: this.#name,
          renew,
          guardSeconds: this.#guardSeconds,
        });
      return !before || before[family] ? deleteScript(family, this.#name) : [];
    });
    if (script.length > 0) await runPiped('nft', ['-f', '-'], `${script.join('\n')}\n`);
    this.#installed = after;
    if (renew || !before) this.#renewedAt = started;
  }
}
