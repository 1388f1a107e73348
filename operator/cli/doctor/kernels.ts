/** Checks the agents' reports for features that the nodes' kernels lack. */
import { type Family, FAMILIES } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import type { Check } from '../output.ts';
import type { NodeInfo, Snapshot } from '../snapshot.ts';

const gapsOf = (members: NodeInfo[], gap: 'guard' | 'handover', families: readonly Family[] = FAMILIES): string[] =>
  members.flatMap(({ name, kernel }) =>
    families.flatMap((family) => (kernel?.[gap]?.[family] ? `${name}, ${family}: ${kernel[gap][family]}` : [])),
  );

export function checkGuard({ members, inventory }: Snapshot): Check {
  const name = 'Guard';
  const details = gapsOf(members, 'guard');
  if (details.length === 0) return { name, level: 'ok', message: 'no kernel refuses it' };
  // A cluster without IPv6 pools loses nothing by a kernel without IPv6.
  const inUse = FAMILIES.filter((family) => inventory.pools.all.some((pool) => pool.outside || pool.ranges[family][0]));
  const lacking = members.filter(({ kernel }) => kernel?.guard && FAMILIES.some((family) => kernel.guard?.[family]));
  return {
    name,
    level: gapsOf(members, 'guard', inUse).length > 0 ? 'problem' : 'warning',
    message: `it cannot be installed on ${someOf(lacking.map((member) => member.name))}, so addresses of that family go elsewhere`,
    details,
    fix: 'load nf_tables, nf_conntrack and nf_nat there, or boot a kernel that has them',
  };
}

export function checkDirectForwarding(members: NodeInfo[]): Check {
  const name = 'Direct forwarding';
  const details = gapsOf(members, 'handover');
  const filtered = members.flatMap(
    ({ name: node, kernel }) => kernel?.filteredLinks?.map((link) => `${node}: ${link}`) ?? [],
  );
  if (filtered.length > 0)
    return {
      name,
      level: 'warning',
      message: "the network drops some nodes' frames that have a foreign source address, so Auto uses NAT",
      details: filtered,
      fix: "switch off the switch's or the hypervisor's anti-spoofing for those interfaces, or set the pool's modes to NAT",
    };
  if (details.length === 0) return { name, level: 'ok', message: 'no kernel refuses it' };
  return {
    name,
    level: 'warning',
    message:
      "some nodes cannot hand packets to a pod's node, so pods on addresses that they may hold are reached by NAT",
    details,
    fix: "load nft_fwd_netdev there, or leave those nodes out of the pool's nodeSelector",
  };
}

export function checkArpFilter(members: NodeInfo[]): Check {
  const name = 'ARP filter';
  const details = members.flatMap((member) =>
    member.kernel?.arpFilter ? `${member.name}: ${member.kernel.arpFilter}` : [],
  );
  if (details.length === 0) return { name, level: 'ok', message: 'no kernel refuses it' };
  return {
    name,
    level: 'warning',
    message:
      "on some nodes a second interface on the subnet would answer for a dead one's addresses, and stop a failover",
    details,
    fix: 'if they have two interfaces on one subnet, set the sysctl net.ipv4.conf.all.arp_ignore=1 there',
  };
}

export function checkListeners(members: NodeInfo[]): Check {
  const name = 'Listeners';
  const details = members.flatMap((member) =>
    (member.report?.hazards.refusedListeners ?? []).map((listener) => `${member.name}: ${listener}`),
  );
  if (details.length === 0) return { name, level: 'ok', message: 'no kernel refuses one' };
  return {
    name,
    level: 'problem',
    message: 'some are closed, or have no limits, as a kernel refuses their rules',
    details,
    fix: "load the kernel module that the reason points to, or change the listener; the agent's log has more",
  };
}
