// An agent's caches, filled by hand, and the rules that it joins from them.
import { Caches } from '../../../operator/agent/sources/caches.ts';
import { NodeDirectory } from '../../../operator/agent/sources/node-directory.ts';
import { RuleDirectory } from '../../../operator/agent/sources/rule-directory.ts';
import { put } from '../controller/fixture.ts';

export const VIP = '192.0.2.100';
export const POD_ENTRY = {
  claim: 'default/game.pod',
  podUid: 'default/game',
  listeners: [{ name: '7777', protocol: 'UDP', port: 20000, targetPort: 7777 }],
  forwarding: { mode: 'Direct' },
  backends: [{ address: '10.244.3.5', node: 'n3', via: '192.0.2.13' }],
};

export function reportFor({ berthNodes }, node, facts) {
  const links = [{ name: 'eth0', mac: '02:00:00:00:00:01', addresses: [`192.0.2.1${node.slice(1)}/24`], gateways: [] }];
  put(berthNodes, node, { status: { links, ...facts } });
}

/** Every agent knows that the pod of `POD_ENTRY` runs, which matters only on its own node. */
export function startDirectory(node) {
  const caches = new Caches();
  const rules = new RuleDirectory(caches, new NodeDirectory(caches, 30_000), node);
  put(caches.ownPods, 'default/game', { spec: {}, status: { podIPs: [{ ip: '10.244.3.5' }] } });
  rules.start();
  return { caches, rules };
}
