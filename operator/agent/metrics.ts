import { Counter } from 'prom-client';
import { Scraped } from '../kube/metrics.ts';

export const addressesHeld = new Scraped('berth_addresses_held', "The VIPs on this node's interfaces.", ['family']);

export const guardDrops = new Scraped('berth_guard_drops_total', 'Packets for a VIP that this node dropped.', [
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
