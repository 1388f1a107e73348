// The heart of `make test-traffic` and `make test-on-call`, in one test.
import { expect } from 'chai';
import { asData, berth, explained } from '../lab/clients/cli.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { ports } from '../lab/clients/objects.ts';
import { NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { filterIn } from '../traffic/faults.ts';
import { ECHOES, repliesOf, servedBy } from './backends.ts';
import { api, scrapeAgent, serve, useCluster } from './fixture.ts';

describe("a Service's traffic", () => {
  useCluster({});

  it('is counted and shown, and avoids a pod that does not answer until it does', async () => {
    const vips = await serve('counted', {}, { ports: ports(80, 81) });
    await repliesOf('tcp', vips[0], 30, { port: 81 });
    const samples = samplesIn((await Promise.all(NODES.map(scrapeAgent))).join('\n'));
    expect(sumOf(samples, 'berth_claim_connections_total', { claim: 'counted', port: '81' })).to.equal(30);
    expect((await berth(['top', '--once', '--interval=1s'])).stdout).to.match(/^default\/counted /m);
    expect((await asData(['trace', 'svc/counted', '--from=192.0.2.2:40000'])).steps.at(-1).message).to.contain(
      'sends it to echo-',
    );

    const mend = await filterIn('echo-n2', 'tcp dport 7777 reject with tcp reset');
    await servedBy(vips, ['echo-n1', 'echo-n3'], { protocols: ['tcp'] });
    await api.claimWith('counted', 'BackendsAnswering', 'PodsRefuse');
    const { message, steps } = await explained('svc/counted');
    expect(message).to.equal('pod echo-n2 on n2 refuses port 7777');
    expect(steps.at(-2).message).to.match(
      /^\d+ connections in the last minute, and echo-n2 refused \d+ of \d+ on port 7777$/,
    );
    await mend();
    await servedBy(vips, ECHOES, { protocols: ['tcp'] });
    await until('the report', async () => !(await api.get('berthNode', 'n2')).status.silentPods);
  });
});
