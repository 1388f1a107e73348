// The heart of `make test-traffic` and `make test-on-call`, in one test.
import { expect } from 'chai';
import { asData, berth, explained } from '../lab/clients/cli.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { ports } from '../lab/clients/objects.ts';
import { accepts } from '../lab/clients/traffic.ts';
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

  it('is not blamed on a later Service of the same name', async () => {
    const traffic = async () => (await explained('svc/again')).steps.find(({ name }) => name === 'Traffic');
    const [vip] = await serve('again', {}, {});
    await api.patch('service', 'again', { spec: { loadBalancerSourceRanges: ['203.0.113.0/24'] } });
    await until('a drop', async () => !(await accepts(vip, 80, 300)) && (await traffic()).reason === 'ClientsDropped');

    await api.clear(['service']);
    const [later] = await serve('again', {}, {});
    await repliesOf('tcp', later, 5);
    expect(await traffic())
      .to.include({ level: 'ok' })
      .and.have.property('message')
      .that.matches(/^\d+ connections in the last minute$/);
  });

  for (const forwarding of ['KubeProxy', 'Direct'])
    it(`is explained under ${forwarding} while a targetPort is wrong, and no longer blamed once it is right`, async () => {
      const name = `target-${forwarding.toLowerCase()}`;
      const target = (...targetPorts) =>
        api.patch('service', name, {
          spec: {
            ports: targetPorts.map((targetPort, index) => ({ name: `p${index}`, port: 80 + index, targetPort })),
          },
        });
      const stepOf = async (step) => (await explained(`svc/${name}`)).steps.find((each) => each.name === step);
      const [vip] = await serve(name, { forwarding }, {});

      await target('htpp');
      await api.claimWith(name, 'Ready', 'NoEndpoints');
      const message = 'no ready pod has a port named "htpp", the targetPort of port 80';
      await until('the cause', async () => expect(await stepOf('Backends')).to.include({ level: 'problem', message }));
      await target('htpp', 7777);
      await api.claimWith(name, 'Ready', 'Serving');
      expect(await stepOf('Backends')).to.include({ level: 'warning', message });

      await target(8081);
      await until('refusals', async () => {
        await accepts(vip, 80);
        return expect((await stepOf('Traffic')).message).to.match(/refused .* on port 8081/);
      });
      await target(7777);
      // The last minute would still have the refusals.
      await until('a clean slate', async () => expect(await stepOf('Traffic')).to.include({ level: 'ok' }), 30_000);
    });
});
