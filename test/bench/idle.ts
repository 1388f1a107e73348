import { setTimeout as sleep } from 'node:timers/promises';
import { lab } from '../e2e/fixture.ts';
import { NODES, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { addWidePool, serveMany } from './many-services.ts';
import { table } from './report.ts';
import { anonymousMiB, cpuMs, residentMiB } from '../lab/clients/usage.ts';

/** What three idle agents cost, for a table. */
export async function idleCost(seconds) {
  const pids = await Promise.all(NODES.map((node) => agentPid(lab, node)));
  await setSwitchRules(
    lab,
    'ether type arp counter',
    'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } counter',
    'tcp dport 9 counter',
  );
  const before = pids.map(cpuMs);
  await sleep(seconds * 1000);
  const share = Math.max(...pids.map((pid, index) => cpuMs(pid) - before[index])) / (seconds * 10);
  const [arp, discovery, heartbeats] = (await switchCounters(lab)).map((packets) => packets / seconds);
  return {
    frames: Math.round(arp + discovery + heartbeats),
    arp: arp + discovery,
    cpu: share,
    share: `${share.toFixed(1)}%`,
    memory: Math.max(...pids.map(residentMiB)),
    anonymous: Math.max(...pids.map(anonymousMiB)),
  };
}

export async function idle() {
  const row = table(
    'idle, three nodes',
    'frames a second',
    "busiest agent's share of a core",
    "largest agent's memory",
  );
  await addWidePool();
  for (const [from, to] of [
    [0, 10],
    [10, 1000],
  ]) {
    await serveMany(from, to);
    await sleep(40_000);
    const { frames, share, memory } = await idleCost(60);
    row(`${to} VIPs`, frames, share, `${Math.round(memory)} MiB`);
  }
}
