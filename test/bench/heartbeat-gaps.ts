// Counts the late heartbeats from n3 to n1, while an agent does some work.
import { lab } from '../e2e/fixture.ts';
import { ipv4Of, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';

/** Heartbeats are 50 ms apart. */
export const GAPS_MS = [75, 100, 150];

/** The switch counts each heartbeat of n3 that comes later than these times after the last. */
export async function watchHeartbeats() {
  const isHeartbeat = `ip saddr ${ipv4Of('n3')} ip daddr ${ipv4Of('n1')} tcp dport 9`;
  await setSwitchRules(lab, `${isHeartbeat} counter`);
  for (const ms of GAPS_MS) {
    const rule = `add rule bridge lab frames ${isHeartbeat}`;
    const set = `add set bridge lab seen${ms} { type ipv4_addr; flags dynamic, timeout; timeout ${ms}ms; }`;
    await lab.on('switch', [
      'nft',
      `${set}; ${rule} ip saddr != @seen${ms} counter; ${rule} update @seen${ms} { ip saddr }`,
    ]);
  }
  return async (work, sums) => {
    const before = await switchCounters(lab);
    const result = await work();
    (await switchCounters(lab)).forEach((count, index) => (sums[index] = (sums[index] ?? 0) + count - before[index]));
    return result;
  };
}
