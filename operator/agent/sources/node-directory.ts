import { type AgentReport, reportOf } from '../../api/agent-report.ts';
import { parseAddresses } from '../../api/values/address.ts';
import type { HopNode } from '../../core/forwarding/next-hop.ts';
import { ObservedMap } from '../../lib/observed-map.ts';
import type { Caches } from './caches.ts';

export interface KnownNode {
  report: AgentReport;
  hop: HopNode;
}

/**
 * What each node reports, this one included. A node whose report is deleted stays listed for `graceMs`, as it is most
 * likely alive.
 */
export class NodeDirectory extends ObservedMap<KnownNode> {
  readonly #expiries = new Map<string, NodeJS.Timeout>();

  constructor({ berthNodes }: Pick<Caches, 'berthNodes'>, graceMs: number) {
    super();
    berthNodes.onChange((name, berthNode) => {
      const report = reportOf(berthNode);
      clearTimeout(this.#expiries.get(name));
      this.#expiries.delete(name);
      if (!report) return void this.#expiries.set(name, setTimeout(() => this.#expire(name), graceMs).unref());
      const { links, addresses = [], kernel } = report;
      this.put(name, { report, hop: { name, links, kernel, internal: parseAddresses(addresses) } });
    });
  }

  #expire(name: string): void {
    this.#expiries.delete(name);
    this.put(name, undefined);
  }
}
