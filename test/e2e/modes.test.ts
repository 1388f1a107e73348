// What any load balancer must do, in each forwarding mode.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { echoPod, ports, service } from '../lab/clients/objects.ts';
import { accepts, ask, askFrom, Flow } from '../lab/clients/traffic.ts';
import { ipv4Of, ipv6Of, NODES, ownAddress } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';
import { BEHIND_WEB, ECHOES, fatesOf, kill, openFlows, podsIn, repliesOf, servedBy, startBackend } from './backends.ts';
import { api, BOTH, lab, onlyOn, serve, useCluster } from './fixture.ts';

const edit = (spec) => api.patch('service', 'web', { spec });

async function closed(vips, port) {
  for (const vip of vips) await until(`port ${port} of ${vip} to close`, async () => !(await accepts(vip, port)));
}

for (const mode of ['KubeProxy', 'NAT', 'Direct']) {
  describe(`a Service in the mode ${mode}`, () => {
    useCluster();

    async function serveInMode(spec) {
      const vips = await serve('web', { forwarding: mode }, spec);
      expect((await api.get('claim', 'web')).status.forwarding.mode).to.equal(mode);
      return vips;
    }

    it('follows changes of its affinity, its source ranges, its port and its type', async () => {
      const vips = await serveInMode(BOTH);
      await edit({ sessionAffinity: 'ClientIP' });
      for (const vip of vips) {
        for (const protocol of ['tcp', 'udp'])
          await until('one pod', async () => expect(podsIn(await repliesOf(protocol, vip, 30))).to.have.length(1));
      }
      await edit({ sessionAffinity: 'None' });
      await servedBy(vips, ECHOES);

      await edit({ loadBalancerSourceRanges: [`${ipv4Of('cp')}/32`, `${ipv6Of('cp')}/128`] });
      await closed(vips, 80);
      for (const vip of vips) await until('the admitted client', () => askFrom(lab, 'cp', ['tcp', vip, 80], 1000));

      await edit({ loadBalancerSourceRanges: null, ports: ports(81) });
      await servedBy(vips, ECHOES, { port: 81 });
      await closed(vips, 80);

      await edit({ type: 'ClusterIP', allocateLoadBalancerNodePorts: null });
      await onlyOn(vips);
      await edit({ type: 'LoadBalancer' });
      await api.claimWith('web', 'Ready', 'Serving');
      await servedBy(await api.vipsOf('web'), ECHOES, { port: 81 });
    });

    it('keeps the client address and answers health checks under the policy Local', async () => {
      const vips = await serveInMode({
        ...BOTH,
        selector: { app: 'echo', node: 'n2' },
        externalTrafficPolicy: 'Local',
      });
      await servedBy(vips, ['echo-n2']);
      for (const vip of vips) expect((await ask('tcp', vip, 80)).from).to.equal(ownAddress('client', vip));
      const { healthCheckNodePort } = (await api.get('service', 'web')).spec;
      const isHealthy = (node) => succeeds(lab.wget('client', `http://${ipv4Of(node)}:${healthCheckNodePort}/`));
      await until('the health checks', async () =>
        expect(await Promise.all(NODES.map(isHealthy))).to.deep.equal([false, true, false]),
      );
      expect(await accepts(vips[0], healthCheckNodePort), 'the health port on the VIP').to.equal(false);
    });

    it('reaches a steady UDP sender that started before it, and again when its pod is replaced', async () => {
      const flow = new Flow('udp', '192.0.2.100', 80).stream();
      afterwards(() => flow.close());
      await api.create('service', 'late', service({ forwarding: mode }, { selector: { app: 'late' } }));
      expect(await api.claimWith('late', 'Ready', 'NoEndpoints')).to.have.nested.property('status.node');
      // On one node, the same conntrack table has the flow throughout.
      for (const name of ['first', 'second']) {
        await api.create('pod', name, echoPod('n2', { labels: { app: 'late' } }));
        await until(`the flow to reach the ${name} pod`, () => flow.replies.at(-1)?.pod === name, 60_000);
        await api.delete('pod', name);
      }
    });

    it('fails no request in a rolling update, and moves UDP flows to the new pods', async () => {
      await Promise.all([startBackend('old-1', 'n1'), startBackend('old-2', 'n2')]);
      const vips = await serveInMode(BEHIND_WEB);
      await servedBy(vips, ['old-1', 'old-2']);
      const flows = await openFlows(vips, ['udp'], 5);
      const load = new AbortController();
      const requests = [];
      afterwards(() => load.abort());
      const loading = (async () => {
        for (let count = 0; count < 5000 && !load.signal.aborted; count++) {
          for (const vip of vips) requests.push(ask('tcp', vip, 80, 'hello', 10_000).catch((error) => ({ error })));
          await sleep(40);
        }
      })();

      for (const [old, fresh, node, left] of [
        ['old-1', 'new-1', 'n3', ['new-1', 'old-2']],
        ['old-2', 'new-2', 'n2', ['new-1', 'new-2']],
      ]) {
        await startBackend(fresh, node);
        await api.delete('pod', old);
        await servedBy(vips, left, { protocols: ['tcp'] });
        await kill(old);
      }
      await until('the flows to move', async () => (await fatesOf(flows)).every((pod) => pod.startsWith('new-')));
      load.abort();
      await loading;
      expect((await Promise.all(requests)).filter(({ error }) => error)).to.deep.equal([]);
    });
  });
}
