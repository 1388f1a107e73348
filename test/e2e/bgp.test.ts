// What every cluster with BGP relies on. `make test-bgp` runs it with each router, and `make test-racks` with n3 on another subnet.
import { expect } from 'chai';
import { berth } from '../lab/clients/cli.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { accepts, ask, askFrom } from '../lab/clients/traffic.ts';
import { cut, FAR, mend, NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { ECHOES, expectIntact, openFlows, servedBy } from './backends.ts';
import { api, BOTH, expectOn, lab, label, serve, useCluster } from './fixture.ts';
import { answersPing } from './ping.ts';
import { routedTo, routePool } from './routing.ts';

const EXCLUDED = { 'node.kubernetes.io/exclude-from-external-load-balancers': '' };
const pageFrom = (vip) =>
  lab.wget('far', `http://${vip.includes(':') ? `[${vip}]` : vip}:8080/`, { timeoutMs: 10_000 });
const WEB = { ...BOTH, ports: [{ name: 'http', port: 8080, targetPort: 7780 }] };

for (const kind of process.env.ROUTERS?.split(' ') ?? ['FRR'])
  describe(`a pool that is announced by BGP to ${kind}`, () => {
    useCluster();

    it('serves every kind of listener over three next hops, in both families, and nothing else', async () => {
      const router = await routePool({}, {}, kind);
      const modes = {
        KubeProxy: {},
        NAT: { forwarding: 'NAT' },
        Direct: { forwarding: 'Auto' },
        Proxy: { 'stickiness-method': 'SourceBased' },
      };
      const all = await Promise.all(
        Object.entries(modes).map(([mode, annotations]) => serve(mode.toLowerCase(), annotations, WEB)),
      );
      for (const [index, mode] of Object.keys(modes).entries()) {
        const vips = all[index];
        expect((await api.get('claim', mode.toLowerCase())).status.forwarding.mode).to.equal(mode);
        await routedTo(router, vips);
        for (const vip of vips) {
          for (let times = 0; times < 6; times++)
            expect(JSON.parse(await pageFrom(vip)).pod, `${mode} ${vip}`).to.be.oneOf(ECHOES);
          expect(await answersPing('far', vip), `a ping of ${mode} ${vip}`).to.equal(true);
          // The kubelet listens there, at all of a node's addresses.
          const tries = await Promise.all(Array.from({ length: 12 }, () => accepts(vip, 10_250, 300)));
          expect(tries, `${mode} ${vip}`).not.to.include(true);
        }
        await expectOn(vips, ...(mode === 'Proxy' ? NODES : []));
      }

      await api.create('pod', 'game', echoPod('n3', exposed('7777/TCPUDP')));
      const { status } = await api.claimWith('game.pod', 'Ready', 'Serving');
      const [{ address }] = status.addresses;
      expect(status.forwarding.mode).to.equal('Direct');
      await routedTo(router, [address]);
      await servedBy([address], ['game'], { port: status.listeners[0].port });

      expect(await lab.kubectl('get', 'bgppeers')).to.match(/True +n1: Established, n2: Established/);
      expect((await berth(['status'])).stdout).to.match(/\(BGP\)[^]*rack1-ipv4 +n1 +Established/);
      expect((await berth(['explain', 'svc/direct'])).stdout).to.match(/ok +Routes .* sent by n1, n2, n3/);
      expect((await berth(['doctor'])).stdout).to.match(/ok +BGP sessions +6 of 6 are established/);
    });

    it('keeps every direct connection to a living pod while nodes leave the route and return', async () => {
      const router = await routePool(
        { serviceForwarding: 'Direct' },
        kind === 'GoBGP' ? {} : { bfd: { multiplier: 5 } },
        kind,
      );
      const vips = await serve('web');
      await routedTo(router, vips);
      await servedBy(vips, ECHOES);
      for (const vip of vips) {
        const { from, padding } = await askFrom(lab, 'far', ['tcp', vip, 80, 'large']);
        expect([from, padding.length]).to.deep.equal([FAR[vip.includes(':') ? 'IPv6' : 'IPv4'], 300_000]);
        for (const bytes of [1450, 4000]) {
          const large = (timeoutMs) => ask('udp', vip, 80, 'x'.repeat(bytes), timeoutMs);
          // An overlay lowers the pod's MTU, and this client, which is the router too, learns that for only some next hops.
          const send = process.env.CNI ? () => until('a large datagram', () => large(500), 20_000) : large;
          for (let times = 0; times < 12; times++) expect((await send()).length).to.equal(bytes);
        }
      }
      const flows = await openFlows(vips, ['tcp'], 60);

      await lab.kubectl('cordon', 'n1');
      await label('n2', EXCLUDED);
      await routedTo(router, vips, ['n1', 'n3']).finally(() => lab.kubectl('uncordon', 'n1'));
      await expectIntact(flows);
      await api.patch('node', 'n2', { metadata: { labels: { [Object.keys(EXCLUDED)[0]]: null } } });
      await routedTo(router, vips);
      await expectIntact(flows);

      const living = flows.filter(({ pod }) => pod !== 'echo-n3');
      await cut(lab, 'n3');
      await routedTo(router, vips, ['n1', 'n2']);
      await servedBy(vips, ['echo-n1', 'echo-n2']);
      await expectIntact(living);
      await mend(lab, 'n3');
      await routedTo(router, vips);
      await servedBy(vips, ECHOES);
      await expectIntact(living);
      await until('all sessions to be reported', async () => !(await lab.kubectl('get', 'bgppeers')).includes('False'));
    });
  });
