// The agent waits only some seconds for the controller, so this needs the machine to itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { api, BEHIND_N3, freshPod, lab, serve, useCluster } from '../e2e/fixture.ts';
import { stopAgentWithNode } from '../e2e/shutdown.ts';
import { afterwards } from '../lab/afterwards.ts';
import { Flow, keepProbing } from '../lab/clients/traffic.ts';
import { cut, holdersOf } from '../lab/cluster/network.ts';

describe('a holder that shuts down', () => {
  useCluster();

  it('hands its addresses over before its agent ends, and no packet is lost', async () => {
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    afterwards(() => freshPod('n1'));
    afterwards(await keepProbing(lab, vips));
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream(5));
    await stopAgentWithNode('n1');
    for (const vip of vips) expect((await holdersOf(lab, vip)).join()).to.be.oneOf(['n2', 'n3']);
    await cut(lab, 'n1');
    await sleep(500);
    expect(await Promise.all(flows.map((flow) => flow.stop()))).to.deep.equal([0, 0]);
    expect(await api.eventOn(await api.get('service', 'web'), 'NodeIneligible')).to.contain('n1 is shutting down');
  });
});
