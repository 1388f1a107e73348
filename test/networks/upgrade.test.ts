// The agents of 0.2.0 watch by ARP, and answer no heartbeat.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { BOTH, lab, recordMoves, serve, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { cut, NODES } from '../lab/cluster/network.ts';
import { LAST_RELEASE, setAgentImage } from '../lab/install/releases.ts';

describe('a rolling upgrade from 0.2.0', () => {
  useCluster();

  it('moves nothing, evicts nobody and ends no connection, nor does going back with all agents at once', async () => {
    const vips = [];
    for (const node of NODES) vips.push(...(await serve(`web-${node}`, { forwarding: 'Direct' }, BOTH, node)));
    await servedBy(vips, ECHOES);
    const [flows, moves] = [await openFlows(vips, ['tcp'], 10), await recordMoves(vips)];
    for (const flow of flows) flow.stream(100);
    afterwards(() => setAgentImage(lab, BERTH_IMAGE));
    await setAgentImage(lab, LAST_RELEASE.image, { atOnce: true });
    await sleep(3000);
    await setAgentImage(lab, BERTH_IMAGE);
    await sleep(3000);
    const logs = ['logs', '--namespace=berth-system', '--selector=app.kubernetes.io/component=agent', '--tail=-1'];
    expect(await lab.kubectl(...logs)).not.to.contain('evicted');
    expect(moves()).to.deep.equal([]);
    await expectIntact(flows);

    await cut(lab, 'n1');
    await servedBy(vips, ['echo-n2', 'echo-n3']);
  });
});
