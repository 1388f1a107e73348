import { expect } from 'chai';
import { findCondition } from '../../operator/api/conditions.ts';
import { berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { until } from '../lab/shell.ts';
import { acknowledge, addNodes, assigned, hold, leaseOf, placedAs, report, runPod, taint } from './agents.ts';
import { api, converge, serviceAt, useController } from './fixture.ts';

const VIP = '192.0.2.10';
const NODES = ['n1', 'n2', 'n3'];
const setConditions = (node, conditions) =>
  api.patch(
    'node',
    node,
    { status: { conditions: Object.entries(conditions).map(([type, status]) => ({ type, status })) } },
    'status',
  );

async function serve() {
  const web = await serviceAt('web', VIP);
  await assigned(VIP, ...NODES);
  await hold(VIP);
  return web;
}

describe("Kubernetes' marks on a node", () => {
  useController([VIP]);
  beforeEach(() => addNodes(NODES));

  it('move nothing if they are about the kubelet, pressure or scheduling', async () => {
    await serve();
    await setConditions('n1', { Ready: 'Unknown', MemoryPressure: 'True', DiskPressure: 'True', PIDPressure: 'True' });
    await setConditions('n2', { Ready: 'False', NetworkUnavailable: 'False' });
    await api.patch('node', 'n1', { spec: { unschedulable: true } });
    await taint(
      'n1',
      ...['not-ready', 'unreachable', 'memory-pressure', 'disk-pressure', 'pid-pressure', 'unschedulable'].map(
        (name) => `node.kubernetes.io/${name}`,
      ),
      'node.cloudprovider.kubernetes.io/uninitialized',
      'node.cloudprovider.kubernetes.io/shutdown',
      'ToBeDeletedByClusterAutoscaler',
    );
    await converge();
    expect((await api.get('binding', VIP)).metadata.generation).to.equal(1);
  });

  for (const [mark, set] of Object.entries({
    NetworkUnavailable: (node) => setConditions(node, { NetworkUnavailable: 'True' }),
    'out-of-service': (node) => taint(node, 'node.kubernetes.io/out-of-service'),
  })) {
    it(`make it ineligible if they say ${mark}, unless every node has that`, async () => {
      const web = await serve();
      await set('n1');
      await assigned(VIP, 'n2', 'n3');
      expect(await api.eventOn(web, 'NodeIneligible')).to.contain(mark);
      expect((await berth(['move', VIP, 'n1'])).stderr).to.contain(mark);
      await set('n3');
      await assigned(VIP, 'n2');
      await set('n2');
      await assigned(VIP, 'n2', 'n3', 'n1');
    });
  }
});

describe("an agent's report", () => {
  useController([VIP]);
  beforeEach(() => addNodes(NODES));

  it('that it cannot guard makes its node ineligible, and the cause is shown', async () => {
    const kernel = { guard: { IPv4: 'no nf_tables' }, arpFilter: 'no arp family' };
    await serve();
    await report('n1', { kernel, hazards: { refusedListeners: ['132/SCTP: not supported'] } });
    await assigned(VIP, 'n2', 'n3');
    const { checks } = JSON.parse((await berth(['doctor', '-o', 'json'])).stdout);
    const found = (title) => checks.flatMap(({ name, level, details }) => (name === title ? [level, ...details] : []));
    expect(['Guard', 'ARP filter', 'Listeners'].map(found)).to.deep.equal([
      ['problem', 'n1, IPv4: no nf_tables'],
      ['warning', 'n1: no arp family'],
      ['problem', 'n1: 132/SCTP: not supported'],
    ]);
    for (const node of ['n2', 'n3']) await report(node, { kernel });
    expect(await placedAs(VIP, 'NoEligibleNode')).to.contain('n1 cannot install the guard (no nf_tables)');
  });

  it("that it has applied a claim's entry makes the claim Ready only if it is the holder's, and covers that version", async () => {
    await report('n1', { entries: 0n });
    await api.create('claim', 'spare', { spec: {} });
    const version = BigInt((await assigned(VIP, ...NODES)).metadata.resourceVersion);
    await hold(VIP);
    await report('n1', { entries: version - 1n });
    await converge();
    await api.claimWith('spare', 'Ready', 'Programming');
    await report('n1', { entries: version });
    await api.claimWith('spare', 'Ready', 'Reserved');
  });

  it("that the address is held makes a pod Ready only once the pod's node knows it too", async () => {
    await runPod('game', 'n2');
    await assigned(VIP, ...NODES);
    await acknowledge(VIP, 'n2');
    await hold(VIP);
    await converge();
    await api.claimWith('game.pod', 'Ready', 'Programming');
    await acknowledge(VIP, 'n2');
    expect((await api.claimWith('game.pod', 'Ready', 'Serving')).status.forwarding.mode).to.equal('Direct');
  });

  it('is deleted with the Lease, once the node and its agent are both gone', async () => {
    await report('n3', { seconds: 1 });
    for (const node of ['n2', 'n3']) await api.delete('node', node);
    await until(
      'both to go',
      async () => !(await api.get('berthNode', 'n3')) && !(await api.get('lease', leaseOf('n3'))),
    );
    expect((await api.list('berthNode')).map(({ metadata }) => metadata.name)).to.deep.equal(['n1', 'n2']);
  });

  it('that a standby cannot hand packets over makes pods fall back to NAT, with the reason', async () => {
    await runPod('game', 'n2');
    await report('n3', { kernel: { handover: { IPv4: 'no nft_dup' } } });
    await until('NAT', async () =>
      expect((await api.get('claim', 'game.pod')).status.forwarding).to.deep.equal({
        mode: 'NAT',
        reason: `node n3 may hold ${VIP}, and cannot hand packets on (no nft_dup)`,
      }),
    );
    expect((await diagnosed('Direct forwarding')).details).to.deep.equal(['n3, IPv4: no nft_dup']);
  });

  it('that a stranger answers too shows on the claim and the Service, for as long as it lasts', async () => {
    const web = await serve();
    const message = `02:00:00:00:00:99 also answers for ${VIP}`;
    const lastTransitionTime = '2025-01-01T00:00:00Z';
    await hold(VIP, [{ type: 'Uncontested', status: 'False', reason: 'ForeignMAC', message, lastTransitionTime }]);
    await api.claimWith('web', 'Uncontested', 'ForeignMAC');
    expect(await api.eventOn(web, 'ForeignMAC')).to.equal(message);
    expect(await explained('svc/web')).to.include({ reason: 'ForeignMAC', message });
    await hold(VIP, []);
    await until(
      'its end',
      async () => !findCondition((await api.get('claim', 'web')).status.conditions, 'Uncontested'),
    );
  });
});
