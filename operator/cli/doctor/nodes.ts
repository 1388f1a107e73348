/** Checks the nodes and their network, using the agents' reports. */
import { someOf } from '../../api/values/text.ts';
import { isDrained } from '../../core/placement/node-conditions.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { NodeInfo } from '../snapshot.ts';

const namesOf = (members: NodeInfo[]): string => someOf(members.map(({ name }) => name));

export function checkAgents(members: NodeInfo[], namespace: string, wantsProxy = true): Check {
  const name = 'Agents';
  const gone = members.filter(({ agent }) => agent === 'gone');
  const noProxy = members.filter(({ agent, proxy }) => wantsProxy && agent === 'live' && !proxy);
  const fix = `see kubectl -n ${namespace} describe daemonsets. Under Pod Security, label the namespace pod-security.kubernetes.io/enforce=privileged`;
  if (gone.length === members.length)
    return { name, level: 'problem', message: 'no agent runs, so no address is announced', fix };
  if (gone.length > 0) return { name, level: 'warning', message: `no agent runs on ${namesOf(gone)}`, fix };
  const silences = members.flatMap(({ silence }) => silence ?? []);
  if (silences.length > 0) return { name, level: 'warning', message: someOf(silences, 3), fix: fixFor('NodeSilent') };
  if (noProxy.length > 0) return { name, level: 'warning', message: `HAProxy is down on ${namesOf(noProxy)}`, fix };
  return { name, level: 'ok', message: `one runs on each of ${members.length} nodes` };
}

export function checkDrains(members: NodeInfo[]): Check {
  const [name, drained] = ['Drained nodes', members.filter(({ labels }) => isDrained(labels))];
  if (drained.length === 0) return { name, level: 'ok', message: 'none' };
  return { name, level: 'warning', message: `out of service: ${namesOf(drained)}`, fix: fixFor('Drained') };
}

export function checkArp(members: NodeInfo[]): Check {
  const name = 'ARP';
  const loose = members.filter(({ report }) => report?.hazards.ipvsAnswersArp);
  if (loose.length === 0) return { name, level: 'ok', message: 'no node runs IPVS without strict ARP' };
  const message = `kube-proxy runs IPVS without strict ARP on ${namesOf(loose)}, so each answers for every VIP`;
  return {
    name,
    level: 'problem',
    message,
    fix: "set ipvs.strictARP: true in kube-proxy's configuration, and restart it",
  };
}

export function checkHeartbeats(members: NodeInfo[]): Check {
  const name = 'Heartbeats';
  const watchers = members.filter(({ agent, report }) => agent === 'live' && report?.hazards.arpOnlyNodes?.length);
  const unanswering = [...new Set(watchers.flatMap(({ report }) => report?.hazards.arpOnlyNodes ?? []))].sort();
  if (watchers.length === 0) return { name, level: 'ok', message: 'no node is watched by slow ARP' };
  return {
    name,
    level: 'warning',
    message: `heartbeats to ${someOf(unanswering)} get no answer, so ARP watches instead and a failover takes seconds`,
    details: watchers.map(
      (member) => `${member.name} gets none from ${member.report?.hazards.arpOnlyNodes?.join(', ')}`,
    ),
    fix: 'let TCP between ports 9642 and 9 pass the switch and leave the nodes, and check that the nodes forward IP. An agent of release 0.2.0 answers none until it is upgraded',
  };
}

export function checkReversePath(members: NodeInfo[]): Check {
  const name = 'Reverse path';
  const strict = members.flatMap((member) =>
    (member.report?.hazards.strictLinks ?? []).map((link) => `${link} of ${member.name}`),
  );
  if (strict.length === 0) return { name, level: 'ok', message: "no pool's interface refuses its clients" };
  return {
    name,
    level: 'problem',
    message: `strict rp_filter drops IPv4 clients on ${someOf(strict)}, as no route leads back by an interface with no address`,
    fix: "give the interface an address of the pool's subnet, or set the sysctl net.ipv4.conf.INTERFACE.rp_filter=2",
  };
}

export function checkFirewalls(members: NodeInfo[]): Check {
  const name = 'Host firewall';
  const closed = members.filter(({ report }) => report?.hazards.closedChains?.length);
  if (closed.length === 0) return { name, level: 'ok', message: 'no nftables chain drops by default' };
  return {
    name,
    level: 'warning',
    message: `a firewall drops by default on ${namesOf(closed)}, and no rule of Berth's can overrule it`,
    details: closed.map((member) => `${member.name}: ${member.report?.hazards.closedChains?.join(', ')}`),
    fix: 'if clients time out, accept the pod network and translated packets in those chains: ct status dnat accept, or -m conntrack --ctstate DNAT -j ACCEPT. docs/clusters.md has the commands for firewalld and ufw',
  };
}
