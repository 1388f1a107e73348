import { Counter } from 'prom-client';
import { type Family, FAMILIES } from '../api/values/address.ts';
import { preformatted, Scraped } from '../lib/metrics.ts';
import { nftNameOf } from './dataplane/firewall/count-rules.ts';
import { DROP_REASONS } from './dataplane/firewall/ruleset.ts';
import type { ClaimSamples } from './dataplane/traffic/totals.ts';

export const addressesHeld = new Scraped('berth_addresses_held', "The VIPs on this node's interfaces.", ['family']);

export const addressesContested = new Scraped(
  'berth_addresses_contested',
  "This node's VIPs that a machine outside the cluster answers for too.",
  ['mac'],
);

export const nodesEvicted = new Scraped(
  'berth_nodes_evicted',
  'Other nodes that do not answer, and get no new connections from this one.',
);

export const evictions = new Counter({
  name: 'berth_evictions_total',
  help: 'Times that this node found another silent, and stopped sending it new connections.',
});

export const egressDrops = new Counter({
  name: 'berth_egress_drops_total',
  help: "Packets that this node dropped while its pods had used up a VIP's source ports towards some destination.",
});

export const bgpRoutesSent = new Scraped(
  'berth_bgp_routes_sent',
  'The routes that this node has sent to a router, which may or may not have accepted them.',
  ['peer', 'family'],
);

type ReadCounters = (family: Family) => Promise<[name: string, packets: number][]>;
let readCounters: ReadCounters | undefined;

/** Registers a metric backed by nftables counters. With several counters, their names become the label `reason`. */
function fromKernel(name: string, help: string, counters: readonly string[]): void {
  const hasReasons = counters.length > 1;
  const metric: Counter = new Counter({
    name,
    help,
    labelNames: hasReasons ? ['family', 'reason'] : ['family'],
    async collect(): Promise<void> {
      const counts = await Promise.all(FAMILIES.map(async (family) => (await readCounters?.(family)) ?? []));
      metric.reset();
      FAMILIES.forEach((family, index) => {
        for (const [counter, packets] of counts[index]!) {
          const reason = counters.find((each) => nftNameOf(each) === counter);
          if (reason) metric.inc(hasReasons ? { family, reason } : { family }, packets);
        }
      });
    },
  });
}

fromKernel('berth_guard_drops_total', 'Packets for a VIP that this node dropped.', DROP_REASONS);
fromKernel('berth_connections_total', 'Connections and UDP flows that this node gave to a backend.', ['connections']);
fromKernel('berth_connections_reset_total', 'Direct connections that no node had, and that were reset.', ['resets']);
fromKernel(
  'berth_limit_overflows_total',
  'New connections that a limit let pass unchecked, as its table of clients was full.',
  ['untracked'],
);
fromKernel('berth_packets_passed_on_total', 'Packets of direct connections that went on to another backend node.', [
  'passed_on',
]);

const CLAIM_METRICS: Record<keyof ClaimSamples, string> = {
  berth_claim_connections_total: 'Connections and UDP flows that this node has translated.',
  berth_claim_packets_total: 'The packets of those.',
  berth_claim_bytes_total: 'Their bytes, from the IP header on.',
  berth_claim_drops_total: 'Packets that this node has dropped or refused.',
  berth_claim_unanswered_total: 'Connections that a pod did not answer, or refused.',
};

export function reportTraffic(read: () => Promise<ClaimSamples>, signal: AbortSignal): void {
  const write = async (): Promise<string> =>
    (Object.entries(await read()) as [keyof ClaimSamples, string][])
      .map(([name, lines]) => `\n# HELP ${name} ${CLAIM_METRICS[name]}\n# TYPE ${name} counter\n${lines}`)
      .join('');
  if (signal.aborted) return;
  preformatted.add(write);
  signal.addEventListener('abort', () => preformatted.delete(write));
}

export const failovers = new Counter({
  name: 'berth_failovers_total',
  help: 'Addresses that this node took from a silent holder. A node that is itself cut off counts them too.',
});

export const conflicts = new Counter({
  name: 'berth_conflicts_total',
  help: 'Times that this node found another holding one of its addresses, outside a planned move.',
});

export const repairs = new Counter({
  name: 'berth_repairs_total',
  help: 'Times that something else removed an address or changed the rules.',
  labelNames: ['what'],
});

export function reportCounters(read: ReadCounters): void {
  readCounters = read;
}
