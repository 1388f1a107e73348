import { type Address, FAMILIES } from '../api/address.ts';
import type { LoadBalancerClaim } from '../api/claim.ts';
import { same } from '../kube/same.ts';
import { claimRules, type Self, type SocketRules } from './claim-rules.ts';
import type { UdpListeners } from './host/conntrack.ts';
import type { Tables } from './host/firewall.ts';
import { emptyTable, handoverRules, type Table } from './host/ruleset.ts';
import type { Redirect } from './proxy/private-ports.ts';

export interface Surroundings extends Self {
  /** Every address to guard, besides those that claims list. */
  vips: Address[];
  /** The indexes of the interfaces that VIPs are on, or would be. */
  linkIndexes: number[];
  peerMacs: string[];
  redirects: Redirect[];
}

/** Renders everything that a node should have in nftables. Every node has every listener, as any of them may forward it. */
export class NodeRules {
  #self?: Self;
  #byClaim = new WeakMap<LoadBalancerClaim, SocketRules[]>();

  render(claims: LoadBalancerClaim[], around: Surroundings): { tables: Tables; udp: UdpListeners } {
    const self = { node: around.node, addresses: around.addresses };
    if (!same(self, this.#self)) [this.#self, this.#byClaim] = [self, new WeakMap()];
    const tables: Tables = {};
    const udp: UdpListeners = { IPv4: new Map(), IPv6: new Map() };
    const guard = (vip: Address): Table => {
      const table = (tables[vip.family] ??= emptyTable());
      table.sets.vips.set(vip.text, '');
      return table;
    };
    around.vips.forEach(guard);

    // An address that the node has for itself is never guarded, as that would cut the node off.
    const own = new Set(self.addresses.map(({ text }) => text));
    const sockets = claims.flatMap((claim) => this.#rulesOf(claim, self));
    // Where a deposed leader has given a port twice, the one that was published wins.
    for (const rules of [
      ...sockets.filter((each) => !each.unconfirmed),
      ...sockets.filter((each) => each.unconfirmed),
    ]) {
      const { sets, chains } = guard(rules.vip);
      if (sets.listeners.has(rules.key)) continue;
      for (const [set, key, value] of rules.elements) sets[set].set(key, value);
      for (const chain of rules.chains) chains.set(...chain);
      if (rules.udp) udp[rules.vip.family].set(...rules.udp);
    }

    for (const { vip, port, to } of around.redirects)
      guard(vip).sets.proxied.set(`${vip.text} . tcp . ${port}`, `${vip.text} . ${to}`);

    for (const family of FAMILIES) {
      const table = tables[family];
      if (!table) continue;
      for (const address of own) table.sets.vips.delete(address);
      const direct = table.sets.hops.size > 0;
      if (direct) table.chains.set('direct', handoverRules(family));
      for (const mac of direct ? around.peerMacs : []) table.sets.peers.set(mac, '');
      for (const index of around.linkIndexes) {
        table.sets.links.set(`${index}`, '');
        table.sets.bounces.set(`${index} . ${index}`, '');
        if (direct) table.sets.handover.set(`${index}`, 'jump direct');
      }
    }
    return { tables, udp };
  }

  #rulesOf(claim: LoadBalancerClaim, self: Self): SocketRules[] {
    const rules = this.#byClaim.get(claim) ?? claimRules(claim.status ?? {}, self);
    this.#byClaim.set(claim, rules);
    return rules;
  }
}
