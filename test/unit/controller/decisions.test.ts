import { expect } from 'chai';
import { findCondition } from '../../../operator/api/conditions.ts';
import { parseAddress } from '../../../operator/api/values/address.ts';
import { planBinding } from '../../../operator/controller/binding/plan.ts';
import { marksOf, patchFor } from '../../../operator/controller/pod/status.ts';
import { statusOf } from '../../../operator/core/pools/status.ts';
import { reportOn } from '../../../operator/controller/report/status.ts';
import { differenceTo, ingressOf, nextIngress } from '../../../operator/controller/service/status.ts';
import { adopt, GRANT, LISTENERS, plan, putBinding, report, startContext, VIP } from './fixture.ts';

const reasonOf = (status, type) => findCondition(status?.conditions, type)?.reason;
const GRANTED = { addresses: [GRANT], listeners: LISTENERS, forwarding: { mode: 'KubeProxy' } };
const HELD = { node: 'n1', epoch: 0 };

describe("a claim's decision", () => {
  function outcomeOf(context, spec) {
    const { state, findings } = plan(context, 'default/web', { spec });
    return [state.grants[0]?.address.text, findings.allocated.reason];
  }

  for (const [title, spec, address, allocated] of [
    ['takes the first free address', {}, VIP, 'Allocated'],
    ['takes the address that is named', { addresses: ['192.0.2.102'] }, '192.0.2.102', 'Allocated'],
    ['refuses an address of no pool', { addresses: ['192.0.2.200'] }, undefined, 'AddressNotInPool'],
    ['refuses node backends to a tenant', { backend: { nodes: { selector: {} } } }, undefined, 'InvalidRequest'],
  ]) {
    it(title, () => {
      expect(outcomeOf(startContext(), spec)).to.deep.equal([address, allocated]);
    });
  }

  const ingress = { addresses: [VIP], listeners: LISTENERS, backend: { service: 'web' } };
  for (const [title, spec, exclude, ports, address, allocated] of [
    ["shares the control plane's address with a Service that names it", ingress, [], [6443], VIP, 'Allocated'],
    ['does not pick that address', { ...ingress, addresses: [] }, [], [6443], '192.0.2.101', 'Allocated'],
    ["keeps the control plane's ports", ingress, [], [6443, 80], undefined, 'PortConflict'],
    ['keeps that address if the pool excludes it', ingress, [VIP], [6443], undefined, 'AddressReserved'],
    ['keeps it if the static pods are too old to share', ingress, [], undefined, undefined, 'AddressReserved'],
  ]) {
    it(title, () => {
      const context = startContext({ addresses: [`${VIP}-192.0.2.103`], exclude });
      context.cluster.allocations.staticAddresses.set(VIP, { address: parseAddress(VIP), ports, nodes: ['n1'] });
      expect(outcomeOf(context, spec)).to.deep.equal([address, allocated]);
    });
  }

  for (const [title, held, acknowledging, ready] of [
    ['waits for a holder', undefined, ['n1', 'n2', 'n3'], 'Programming'],
    ["waits for the holder's acknowledgement", HELD, ['n2', 'n3'], 'Programming'],
    ['waits for no other node', HELD, ['n1'], 'Reserved'],
  ]) {
    it(title, () => {
      const context = startContext();
      const { cluster } = context;
      const first = plan(context, 'default/web', { spec: {} });
      expect(cluster.ledger.stored('default/web'), 'before it is written').to.equal(undefined);
      putBinding(cluster, { claims: [cluster.ledger.entryFor(first, parseAddress(VIP))] }, held);
      for (const node of acknowledging) report(context.cluster, node, { applied: 2n ** 62n });
      const stored = cluster.ledger.stored('default/web');
      const { status } = reportOn(cluster.claims.get('default/web'), stored, stored.findings, context);
      expect(reasonOf(status, 'Ready')).to.equal(ready);
    });
  }
});

describe("a VipBinding's decision", () => {
  const moveTo = (node) => ({ annotations: { 'berth.dev/move-to': node } });
  for (const [title, prepare, expected] of [
    ['gives a new address a holder and two standbys', () => undefined, { nodes: ['n1', 'n2', 'n3'], epoch: 0 }],
    [
      'follows a failover, with no new epoch',
      (cluster) => putBinding(cluster, {}, { ...HELD, node: 'n2' }),
      { nodes: ['n2', 'n3', 'n1'], epoch: 0 },
    ],
    [
      'raises the epoch for a move',
      (cluster) => putBinding(cluster, {}, HELD, moveTo('n3')),
      { nodes: ['n3', 'n1', 'n2'], epoch: 1 },
    ],
    [
      'leaves a node whose agent is gone, and remembers it',
      (cluster) => (cluster.registry.markGone('n1'), putBinding(cluster, {}, HELD)),
      { nodes: ['n2', 'n3'], epoch: 1, formerNodes: ['n1'] },
    ],
  ]) {
    it(title, () => {
      const { cluster } = startContext();
      adopt(cluster, 'default/web', { spec: {}, status: GRANTED });
      const [address, last] = [parseAddress(VIP), prepare(cluster)];
      const view = { context: { cluster }, load: () => 0, unaware: [], layout: new Map() };
      expect(planBinding(address, cluster.ledger.on(address), last, view).spec).to.deep.include(expected);
    });
  }
});

describe("a Service's decision", () => {
  const RESULT = { 'berth.dev/claim': 'web', 'berth.dev/vip': `${VIP}/32`, 'berth.dev/node': 'n1' };
  const INGRESS = [{ ip: VIP, ipMode: 'VIP', ports: [{ port: 80, protocol: 'TCP' }] }];
  const shown = (annotations, ingress) => ({ metadata: { annotations }, status: { loadBalancer: { ingress } } });
  const only = (parts) => ({ annotations: {}, ingress: undefined, conditions: undefined, ...parts });
  for (const [title, service, isServed, expected] of [
    ['shows a new address', shown(), true, only({ annotations: RESULT, ingress: INGRESS })],
    ['writes nothing that is there', shown(RESULT, INGRESS), true, undefined],
    [
      'does not insist on the ipMode that old servers drop',
      shown(RESULT, [{ ...INGRESS[0], ipMode: undefined }]),
      true,
      undefined,
    ],
    [
      'corrects the node alone',
      shown({ ...RESULT, 'berth.dev/node': 'n2' }, INGRESS),
      true,
      only({ annotations: { 'berth.dev/node': 'n1' } }),
    ],
    [
      'removes its traces, and leaves the ingress',
      shown({ 'berth.dev/claim': 'web' }, INGRESS),
      false,
      only({ annotations: { 'berth.dev/claim': null } }),
    ],
  ]) {
    it(title, () => {
      const { cluster } = startContext();
      const granted = adopt(cluster, 'default/web', { spec: {}, status: GRANTED });
      putBinding(cluster, {}, HELD);
      expect(
        differenceTo(service, isServed ? { plan: granted, ingress: ingressOf(granted) } : {}, cluster),
      ).to.deep.equal(expected);
    });
  }
});

describe("a pod's decision", () => {
  const pod = { metadata: { uid: 'one' }, spec: { nodeName: 'n1' }, status: { podIPs: [{ ip: '10.244.1.5' }] } };
  const claimOf = (ready, address, spec = {}) => ({
    spec,
    status: { ...GRANTED, backends: [{ address, node: 'n1' }], conditions: [{ type: 'Ready', status: ready }] },
  });
  for (const [title, claim, label, hasEndpoints] of [
    ['is ready once its claim is', claimOf('True', '10.244.1.5'), 'true', true],
    ["is not ready by an earlier pod's backend", claimOf('True', '10.244.1.4'), 'false', true],
    ['keeps its endpoints while it is disabled', claimOf('True', '10.244.1.5', { disabled: true }), 'false', true],
    ['has no endpoints without a claim', undefined, 'false', false],
  ]) {
    it(title, () => {
      const { labels, annotations } = patchFor(pod, marksOf(pod, {}, claim)).metadata;
      expect([labels['berth.dev/ready'], !!annotations['berth.dev/endpoints']]).to.deep.equal([label, hasEndpoints]);
    });
  }
});

describe("a pool's decision", () => {
  const outside = { provisioner: { url: 'https://ipam.example.com' } };
  const down = { ok: false, reason: 'SourceUnavailable', message: '' };
  for (const [title, spec, ofSource, reason, free] of [
    ['counts what is free', undefined, undefined, 'Valid', '3'],
    ['refuses an entry that is no address', { addresses: ['lan'] }, undefined, 'InvalidPool', undefined],
    ['says nothing before its source has been tried', outside, undefined, undefined, undefined],
    ["repeats its source's fault", outside, down, 'SourceUnavailable', undefined],
  ]) {
    it(title, () => {
      const { cluster } = startContext(spec);
      if (!spec) putBinding(cluster);
      const status = statusOf(cluster.pools.get('lan'), cluster.inventory, ofSource);
      expect([reasonOf(status, 'Ready'), status?.ipv4?.free]).to.deep.equal([reason, free]);
    });
  }
});

describe('a dual-stack Service whose claim has one family', () => {
  const shown = [VIP, '2001:db8::101'];
  for (const [title, status, reason, ipFamilies, expected] of [
    ['goes on showing the other while that has no pool', 'False', 'NoPool', ['IPv4', 'IPv6'], shown],
    ['does so too if it only prefers both', 'True', 'OutsidePools', ['IPv4', 'IPv6'], shown],
    ['shows one once the pools have settled on that', 'True', 'SingleFamily', ['IPv4', 'IPv6'], [VIP]],
    ['shows one if it has given up the other', 'False', 'PortConflict', ['IPv4'], [VIP]],
  ]) {
    it(title, () => {
      const { cluster } = startContext();
      const granted = adopt(cluster, 'default/web', { spec: {}, status: GRANTED });
      const findings = { allocated: { ok: status === 'True', reason } };
      const service = {
        metadata: {},
        spec: { ipFamilies },
        status: { loadBalancer: { ingress: shown.map((ip) => ({ ip })) } },
      };
      expect(nextIngress(service, { ...granted, findings }, cluster).map(({ ip }) => ip)).to.deep.equal(expected);
    });
  }
});
