import { Counter } from 'prom-client';
import { type Family, FAMILIES } from '../api/address.ts';
import { type Reading, Scraped } from '../kube/metrics.ts';
import type { Holdings } from './holdings.ts';
import type { Firewall } from './host/firewall.ts';

const addressesHeld = new Scraped('berth_addresses_held', "The VIPs on this node's interfaces.", ['family']);

const guardDrops = new Scraped('berth_guard_drops_total', 'Packets for a VIP that this node dropped.', [
  'family',
  'reason',
]);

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

/** Reports on the node until the signal is aborted. */
export function reportNode(holdings: Holdings, firewall: Firewall, signal: AbortSignal): void {
  const held = (family: Family): Reading => [
    { family },
    holdings.addresses.filter((address) => address.family === family).length,
  ];
  const drops = (family: Family): Reading[] =>
    [...firewall.drops(family)].map(([reason, count]) => [{ family, reason }, count]);
  addressesHeld.from(() => FAMILIES.map(held), signal);
  guardDrops.from(() => FAMILIES.flatMap(drops), signal);
}
