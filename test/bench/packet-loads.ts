// Small packets straight into the link of n1. The kernel does the node's work within the sender's system call, so that call's time shows it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { lab } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { macOf } from '../lab/cluster/network.ts';

export const LOADS = { udp: '1,024 UDP flows', syn: 'SYNs from forged sources' };

/** The switch counts and drops what n1 sends on, so that the sender does none of the other nodes' work. */
export async function catchAtSwitch() {
  const chain =
    'type filter hook ingress device n1-eth0 priority 0; meta length <= 46 th dport { 80, 7777 } counter drop;';
  await lab.on('switch', ['nft', `table netdev sink { chain port { ${chain} }; }`]);
  afterwards(() => lab.on('switch', ['nft', 'add table netdev sink; delete table netdev sink']));
  return async () => Number(/packets (\d+)/.exec(await lab.on('switch', ['nft', 'list table netdev sink']))[1]);
}

export async function startSender() {
  const program = ['node', '--import=tsx', 'test/bench/packet-sender.ts', 'n1-eth0', await macOf(lab, 'client')];
  const [command, ...args] = lab.via('switch', program);
  const sender = spawn(command, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  afterwards(() => sender.disconnect());
  return async (load) => (sender.send(load), (await once(sender, 'message'))[0]);
}

/** n1 discards such a frame at once, so its time is the sender's own. */
export const DISCARDED = { vip: '198.19.255.1', toMac: '02:00:00:00:00:99' };
