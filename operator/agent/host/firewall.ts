import { FAMILIES, type Family } from '../../api/address.ts';
import { runPiped } from './command.ts';
import { canEncode, elementMessages, transaction } from './elements.ts';
import { ChangeSocket, type Message, NETLINK_NETFILTER } from './netlink.ts';
import { RulesetMonitor } from './ruleset-monitor.ts';
import { changeScript, countRules, deleteScript, sameChains, setChanges, type Table } from './ruleset.ts';

/** A family with no VIP has no table. */
export type Tables = Partial<Record<Family, Table>>;

/** Keeps Berth's nftables tables. Each change is one transaction, so no packet meets half of one. */
export class Firewall {
  readonly #name: string;
  readonly #guardSeconds: number;
  readonly #onRewrite: (error: unknown) => void;
  readonly #monitor = new RulesetMonitor();
  readonly #socket = new ChangeSocket(NETLINK_NETFILTER);
  /** What the kernel has, if that is known. */
  #installed?: Tables;
  #renewedAt = -Infinity;
  #applying = false;

  /** `onRewrite` hears why a difference was refused. */
  constructor(name: string, guardSeconds: number, onRewrite: (error: unknown) => void) {
    this.#onRewrite = onRewrite;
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
      this.#onRewrite(error);
      await this.#commit(undefined, tables, true);
    } finally {
      this.#applying = false;
    }
  }

  /** The packets that the guard has dropped since its table was written, by reason. */
  drops(family: Family): Map<string, number> {
    return this.#monitor.counters(family, this.#name);
  }

  closedChains(): string[] {
    return this.#monitor.closedChains();
  }

  async #commit(before: Tables | undefined, after: Tables, renew: boolean): Promise<void> {
    const started = performance.now();
    const messages = before && this.#asMessages(before, after, renew);
    if (!messages) await runPiped('nft', ['-f', '-'], this.#asScript(before, after, renew));
    else if (messages.length > 0) {
      const [refusal] = (await this.#socket.send(transaction(messages))).values();
      if (refusal) throw new Error(`nftables refused a change: ${refusal}`);
    }
    this.#installed = after;
    if (renew || !before) this.#renewedAt = started;
  }

  /** Nothing if more than the elements of the usual sets differs. */
  #asMessages(before: Tables, after: Tables, renew: boolean): Message[] | undefined {
    const messages: Message[] = [];
    for (const family of FAMILIES) {
      const [old, table] = [before[family], after[family]];
      if (!old && !table) continue;
      const changes = old && table && sameChains(old, table) ? setChanges(old, table, renew) : undefined;
      if (!changes?.every(canEncode)) return undefined;
      messages.push(...changes.flatMap((change) => elementMessages(family, this.#name, change)));
    }
    return messages;
  }

  #asScript(before: Tables | undefined, after: Tables, renew: boolean): string {
    const options = { name: this.#name, renew, guardSeconds: this.#guardSeconds };
    const lines = FAMILIES.flatMap((family) => {
      const table = after[family];
      if (table) return changeScript(family, before?.[family], table, options);
      return !before || before[family] ? deleteScript(family, this.#name) : [];
    });
    return `${lines.join('\n')}\n`;
  }
}
