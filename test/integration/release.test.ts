import { expect } from 'chai';
import { berth, diagnosed } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { requestsTo } from '../lab/cluster/audit.ts';
import { until } from '../lab/shell.ts';
import { acknowledge, addNodes, assigned, EVERYTHING, freed, hold, placedAs, report, runPod, taint } from './agents.ts';
import { api, converge, lab, restartController, serviceAt, setIngress, shows, useController } from './fixture.ts';

const VIP = '192.0.2.10';
const formerNodes = (...nodes) =>
  until(`the former nodes to be [${nodes.join()}]`, async () =>
    expect((await api.get('binding', VIP)).spec.formerNodes ?? []).to.have.members(nodes),
  );

describe('a freed address', () => {
  useController([VIP]);
  beforeEach(() => addNodes(['n1', 'n2', 'n3']));

  async function serve() {
    await serviceAt('web', VIP);
    await assigned(VIP, 'n1', 'n2', 'n3');
    return hold(VIP);
  }

  async function release() {
    await api.delete('service', 'web');
    return assigned(VIP);
  }

  it('goes to nobody while a standby is out of touch, under any leader, and the wait names the node', async () => {
    await serve();
    await acknowledge(VIP, 'n3');
    const { metadata, spec } = await release();
    expect(spec).to.deep.include({ released: true, formerNodes: ['n1', 'n2', 'n3'] });
    await acknowledge(VIP, 'n1', 'n2');
    await api.create('service', 'next', service({ addresses: VIP }));
    expect(await placedAs(VIP, 'Releasing')).to.contain('waiting for n3 to let go');
    expect(await diagnosed('Released addresses')).to.deep.include({
      level: 'warning',
      details: [`waiting for n3 to let go of ${VIP}`],
    });
    expect((await berth(['explain', VIP])).stdout).to.contain('waiting for n3');

    await restartController();
    await converge();
    expect(await api.vipsOf('next')).to.deep.equal([]);
    await acknowledge(VIP, 'n1', 'n2', 'n3');
    await shows('next', VIP);
    expect((await api.get('binding', VIP)).metadata.uid).not.to.equal(metadata.uid);
  });

  it('costs two writes of its VipBinding when the nodes are in touch', async () => {
    await serve();
    for (const node of ['n1', 'n2', 'n3']) await report(node, { obeyed: EVERYTHING });
    const since = await converge();
    await api.delete('service', 'web');
    await freed(VIP);
    await until('the audit log', () => expect(since().filter((write) => /vipbindings/.test(write))).to.have.length(2));
  });

  it('costs no read once its Service was seen to go', async () => {
    await serve();
    const before = requestsTo(lab).length;
    await release();
    await converge();
    const reads = requestsTo(lab)
      .slice(before)
      .filter(({ user, verb, name }) => user.includes('berth') && verb === 'get' && name === 'web');
    expect(reads).to.deep.equal([]);
  });

  it('waits for a node that lost its role earlier, until that acknowledges', async () => {
    await serve();
    await report('n3', { seconds: 1 });
    await api.patch('node', 'n2', {
      metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': '' } },
    });
    await formerNodes('n2', 'n3');
    await acknowledge(VIP, 'n2');
    await formerNodes('n3');
    expect((await release()).spec.formerNodes).to.have.members(['n1', 'n3']);
    await acknowledge(VIP, 'n1', 'n3');
    await freed(VIP);
  });

  it('does not wait for a deleted Node, or one that is out of service', async () => {
    await serve();
    await report('n3', { obeyed: EVERYTHING });
    await release();
    await api.delete('node', 'n1');
    await taint('n2', 'node.kubernetes.io/out-of-service');
    await freed(VIP);
    expect(await api.list('binding')).to.deep.equal([]);
  });

  it('goes back at once to the claim that had it', async () => {
    const { metadata } = await serve();
    await api.patch('pool', 'lan', { spec: { addresses: [VIP, '192.0.2.11'] } });
    await api.annotate('service', 'web', { 'berth.dev/addresses': '192.0.2.11' });
    await assigned(VIP);
    await api.annotate('service', 'web', { 'berth.dev/addresses': VIP });
    await shows('web', VIP);
    const back = await until('its nodes', async () => {
      const binding = await api.get('binding', VIP);
      return binding.spec.nodes.length === 3 && binding;
    });
    expect([back.metadata.uid, back.spec.released]).to.deep.equal([metadata.uid, undefined]);
  });

  it('is not announced for a restored Service that shows it, until the nodes have let go', async () => {
    await serve();
    await release();
    await api.create('service', 'web', service());
    await setIngress('web', VIP);
    await api.claimWith('web', 'Ready', 'Releasing');
    await assigned(VIP);
    await acknowledge(VIP, 'n1', 'n2', 'n3');
    expect((await assigned(VIP, 'n1', 'n2', 'n3')).status).to.equal(undefined);
  });

  it('is not given to a new pod, until the nodes have let go', async () => {
    await runPod('old', 'n1');
    await assigned(VIP, 'n1', 'n2', 'n3');
    await api.delete('pod', 'old');
    await assigned(VIP);
    await runPod('new', 'n1');
    await placedAs(VIP, 'Releasing');
    expect((await api.get('claim', 'new.pod')).status?.addresses).to.equal(undefined);
    await acknowledge(VIP, 'n1', 'n2', 'n3');
    await api.claimWith('new.pod', 'Allocated', 'Allocated');
    await assigned(VIP, 'n1', 'n2', 'n3');
  });
});
