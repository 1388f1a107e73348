// Writes Nodes, BerthNodes, Leases and VipBinding statuses as agents would, so that a test decides what each node knows.
import { expect } from 'chai';
import { parsePrefixed } from '../../operator/api/values/address.ts';
import { encodeAcknowledgement } from '../../operator/api/acknowledgement.ts';
import { agentLeaseName, encodeReport } from '../../operator/api/agent-report.ts';
import { findCondition } from '../../operator/api/conditions.ts';
import { Kinds } from '../../operator/api/kinds.ts';
import { microTime } from '../../operator/kube/election.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { api } from './fixture.ts';

/** A version that no API server reaches. */
export const EVERYTHING = 2n ** 62n;
export const leaseOf = (node) => `berth-system/${agentLeaseName(node)}`;

/**
 * Reports for `n1`, `n2` or `n3`, and renews its Lease. By default the agent has applied every entry, and has obeyed no
 * change of an address's nodes.
 */
export async function report(node, { seconds = 300, entries = EVERYTHING, obeyed = 0n, ...facts } = {}) {
  const number = node.slice(1);
  const addresses = [parsePrefixed(`192.0.2.20${number}/24`)];
  const links = [{ name: 'eth0', mac: `02:00:00:00:00:0${number}`, carrier: true, addresses, gateways: [] }];
  const status = encodeReport({ links, proxy: true, refusals: [], hazards: {}, ...facts });
  const { metadata } = (await api.get('berthNode', node)) ?? (await api.create('berthNode', node));
  await api.client.replace(Kinds.berthNode, { metadata, status }, 'status');
  const annotations = encodeAcknowledgement({ addresses: obeyed, bindings: entries, pages: entries, report: 0n });
  const lease = {
    metadata: { labels: { 'berth.dev/agent': 'heartbeat' }, annotations },
    spec: { holderIdentity: node, leaseDurationSeconds: seconds, renewTime: microTime(new Date()) },
  };
  const exists = await api.get('lease', leaseOf(node));
  await (exists ? api.patch('lease', leaseOf(node), lease) : api.create('lease', leaseOf(node), lease));
}

export async function addNodes(nodes, facts) {
  for (const node of nodes) {
    await api.create('node', node);
    await report(node, facts);
  }
}

/** Reports that the nodes have obeyed the VipBinding as it is now. */
export async function acknowledge(vip, ...nodes) {
  const obeyed = BigInt((await api.get('binding', vip)).metadata.resourceVersion);
  for (const node of nodes) await report(node, { obeyed });
}

/** Waits for the VipBinding's nodes, the holder first, and returns it. */
export const assigned = (vip, ...nodes) =>
  until(`${vip} to be assigned to [${nodes.join()}]`, async () => {
    const binding = await api.get('binding', vip);
    expect(binding.spec.nodes).to.deep.equal(nodes);
    return binding;
  });

/** Reports that the intended holder has the address. */
export async function hold(vip, conditions) {
  const { spec } = await api.get('binding', vip);
  const status = { node: spec.nodes[0], interface: 'eth0', epoch: spec.epoch, conditions };
  return api.patch('binding', vip, { status }, 'status');
}

/** Waits for the reason of the condition Placed, and returns its message. */
export const placedAs = (vip, reason) =>
  until(`${vip} to be ${reason}`, async () => {
    const placed = findCondition((await api.get('binding', vip)).status.conditions, 'Placed');
    return placed.reason === reason && placed.message;
  });

export const freed = (vip) => until(`${vip} to be free`, async () => !(await api.get('binding', vip)));

export const taint = (node, ...keys) =>
  api.patch('node', node, { spec: { taints: keys.map((key) => ({ key, effect: 'NoExecute' })) } });

/** Creates an exposed pod that has its address. */
export async function runPod(name, node) {
  await api.create('pod', name, echoPod(node, exposed('7777/UDP')));
  await api.patch('pod', name, { status: { podIPs: [{ ip: '10.244.1.5' }] } }, 'status');
}
