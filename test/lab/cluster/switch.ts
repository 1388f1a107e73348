/** What real switches do about ARP, on the lab's switch. */
import { resolve } from 'node:path';
import { parseAddress, toHex } from '../../../operator/api/values/address.ts';
import { afterwards } from '../afterwards.ts';
import type { Lab } from '../lab.ts';
import { until } from '../shell.ts';
import { ipv4Of, ipv6Of, NODES, switchCounters } from './network.ts';

/** An ARP or neighbour discovery frame that a host has sent. */
export interface TappedFrame {
  at: number;
  host: string;
  family: string;
  kind: string;
  /** It is an ARP probe, or duplicate address detection. */
  isProbe: boolean;
  /** The address that a question is about, in hex. */
  target: string;
}

/** Starts switch-tap.ts until the test ends. The returned function lists the frames since a time. */
export async function tapSwitch(
  lab: Lab,
  mode: 'cache' | 'proxy' | 'listen' = 'listen',
): Promise<(since?: number) => TappedFrame[]> {
  const name = `tap-${Date.now()}`;
  const program = ['node_modules/.bin/tsx', 'test/lab/cluster/switch-tap.ts'].map((path) => resolve(path));
  const pid = lab.start(name, 'switch', [...program, mode]);
  // tsx runs the program in a child process.
  afterwards(() => process.kill(-pid, 'SIGKILL'));
  await until('the tap', () => lab.logOf(name).startsWith('{}'));
  return (since = 0) =>
    lab
      .logOf(name)
      .split('\n')
      .slice(1, -1)
      .map((line) => JSON.parse(line) as TappedFrame)
      .filter(({ at }) => at >= since);
}

const ofNode = (frames: TappedFrame[], node: string): TappedFrame[] => frames.filter(({ host }) => host === node);

/** The frames of the node that has sent the most. */
export const mostFromOneNode = (frames: TappedFrame[]): number =>
  Math.max(...NODES.map((node) => ofNode(frames, node).length));

/** The most frames that any node has sent within one second. */
export const mostInOneSecond = (frames: TappedFrame[]): number =>
  Math.max(
    0,
    ...frames.map(({ at: start }) => mostFromOneNode(frames.filter(({ at }) => at >= start && at < start + 1000))),
  );

/** The probes for a node's own addresses that other hosts have sent. */
export function probesFor(frames: TappedFrame[], node: string): TappedFrame[] {
  const own = [ipv4Of(node), ipv6Of(node)].map((text) => toHex(parseAddress(text)!));
  return frames.filter(({ host, isProbe, target }) => isProbe && host !== node && own.includes(target));
}

/** The switch's rule for a port that passes ARP and neighbour discovery, and no other packet in either direction. */
export const onlyArpFor = (host: string): string[] => [
  'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept',
  ...['iifname', 'oifname'].map((side) => `${side} "${host}-eth0" ether type { ip, ip6 } drop`),
];

/** Drops each node's ARP above a rate, with a burst of one second. The returned function counts what was dropped. */
export async function policeArp(lab: Lab, perSecond: number): Promise<() => Promise<number>> {
  const limit = `ether type arp limit rate over ${perSecond}/second burst ${perSecond} packets counter drop`;
  const rules = NODES.map((node) => `iifname "${node}-eth0" ${limit}`).join('\n');
  const input = `table bridge police {\nchain ports {\ntype filter hook prerouting priority 0;\n${rules}\n}\n}\n`;
  await lab.on('switch', ['nft', '-f', '-'], { input });
  return async () => (await switchCounters(lab, 'police')).reduce((sum, packets) => sum + packets, 0);
}
