import type { Link } from '../api/agent-report.ts';
import { same } from '../kube/same.ts';
import { type HostLink, readLinks } from './host/inventory.ts';
import { LinkMonitor } from './host/link-monitor.ts';

/** The kernel tells of changed links and addresses. Routes and sysctls are read again this often. */
const READ_MS = 60_000;

/** The node's interfaces as they were last read, and whether that is still true. */
export class Interfaces {
  all: HostLink[] = [];
  /** Those that a pool names. */
  named = new Set<string | undefined>();
  readonly #monitor = new LinkMonitor();
  #changedAt = 0;
  #readAt = -Infinity;

  /** The links that a VIP could go on, as the Lease reports them. */
  get reported(): Link[] {
    return this.#usable.map(({ name, mac, carrier, addresses, gateways, noDirect }) => ({
      name,
      mac,
      carrier,
      addresses,
      gateways,
      noDirect,
    }));
  }

  get stale(): boolean {
    this.noticeChange();
    return this.#readAt <= Math.max(this.#changedAt, performance.now() - READ_MS);
  }

  /** Whether the kernel has told of a change since the last call. */
  noticeChange(): boolean {
    const changed = this.#monitor.changed();
    if (changed) this.#changedAt = performance.now();
    return changed;
  }

  /** Returns when the reading began, and whether a link that a VIP could go on has changed. */
  async read(): Promise<{ readAt: number; changed: boolean }> {
    const readAt = performance.now();
    const links = await readLinks();
    const facts = (): unknown => [this.reported, this.#usable.map(({ index }) => index)];
    const before = facts();
    [this.all, this.#readAt] = [links, readAt];
    return { readAt, changed: !same(facts(), before) };
  }

  /** Those of pods have no address. */
  get #usable(): HostLink[] {
    return this.all.filter(({ name, addresses }) => addresses.length > 0 || this.named.has(name));
  }
}
