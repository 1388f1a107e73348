import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { NODES } from '../lab/cluster/network.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { ask } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, BOTH, lab, label, onlyOn, recordMoves, serve, useCluster } from './fixture.ts';

const EXCLUDED = { 'node.kubernetes.io/exclude-from-external-load-balancers': '' };

describe('placement', () => {
  useCluster();

  it('spreads addresses evenly', async () => {
    await inParallel(12, (index) => api.create('service', `web${index}`, service()));
    const claims = await Promise.all(
      Array.from({ length: 12 }, (_, index) => api.claimWith(`web${index}`, 'Ready', 'Serving')),
    );
    expect(NODES.map((node) => claims.filter(({ status }) => status.node === node).length)).to.deep.equal([4, 4, 4]);
  });

  it('[basic] follows the only pod under the policy Local, and not under Cluster', async () => {
    const behind = (node) => ({ selector: { app: 'echo', node } });
    const cluster = await serve('cluster', {}, { ...BOTH, ...behind('n1') }, 'n1');
    const local = await serve('local', {}, { ...BOTH, ...behind('n1'), externalTrafficPolicy: 'Local' });
    await onlyOn(local, 'n1');
    const moves = await recordMoves(cluster);
    for (const name of ['cluster', 'local']) await api.patch('service', name, { spec: behind('n2') });
    await onlyOn(local, 'n2');
    expect(await until('an answer', () => ask('tcp', local[0], 80, 'up?', 300))).to.include({
      pod: 'echo-n2',
      from: '192.0.2.2',
    });
    expect(moves()).to.deep.equal([]);
  });

  it('ignores a cordon, drains a labelled node, and serves on when every node is labelled', async () => {
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    const moves = await recordMoves(vips);
    await lab.kubectl('cordon', 'n1');
    afterwards(() => lab.kubectl('uncordon', 'n1'));
    await sleep(1500);
    expect(moves()).to.deep.equal([]);

    for (const node of ['n3', 'n1']) await label(node, EXCLUDED);
    await onlyOn(vips, 'n2');
    const web = await api.get('service', 'web');
    expect(await api.eventOn(web, 'NodeIneligible')).to.contain('exclude-from-external-load-balancers');
    await label('n2', EXCLUDED);
    expect(await api.eventOn(web, 'AllNodesExcluded')).to.contain('the label is ignored');
    await onlyOn(vips, 'n2');
    await serve('new');
  });

  it("obeys the pool's nodeSelector, and says when no node fits", async () => {
    await api.patch('pool', 'lan', { spec: { nodeSelector: { matchLabels: { edge: 'yes' } }, interface: 'eth0' } });
    await api.create('service', 'web', service());
    const { status } = await api.claimWith('web', 'Ready', 'NoEligibleNode');
    expect(status.conditions[1].message).to.contain("n1 does not match the pool's nodeSelector");
    await label('n2', { edge: 'yes' });
    expect((await api.claimWith('web', 'Ready', 'Serving')).status.node).to.equal('n2');
  });
});
