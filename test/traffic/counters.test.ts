// The sums over the nodes, beside what the client's own kernel has counted.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { startBackend } from '../e2e/backends.ts';
import { api, BOTH, freshPod, lab, scrapeAgent, serve, useCluster } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { echoPod, exposed, IN_A_SET, ports, service } from '../lab/clients/objects.ts';
import { accepts, ask, askFrom } from '../lab/clients/traffic.ts';
import { NODES } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';

const MODES = {
  KubeProxy: { forwarding: 'KubeProxy' },
  NAT: { forwarding: 'NAT' },
  Direct: {},
  Proxy: { 'stickiness-method': 'SourceBased' },
};
/** `serve` tries the first port, so the second has only what a test sends. */
const SPEC = { ...BOTH, ports: ports(80, 81) };

const scrapeAll = async () => samplesIn((await Promise.all(NODES.map(scrapeAgent))).join('\n'));
const countersIn = (text) => samplesIn(text).filter(({ name }) => name.startsWith('berth_claim_'));

/** Each has a port of its own, as a port that came twice by chance would be one flow. */
async function askByUdp(vip, sourcePort) {
  const socket = createSocket(vip.includes(':') ? 'udp6' : 'udp4').bind(sourcePort);
  socket.send('x'.repeat(900), 81, vip);
  await once(socket, 'message', { signal: AbortSignal.timeout(20_000) }).finally(() => socket.close());
}

/** Counts the client's own packets to and from port 81 of each Service, as `in` and `out` are to the Service. */
async function countAtClient(vipsByClaim) {
  const names = Object.keys(vipsByClaim).flatMap((claim) => ['TCP', 'UDP'].map((protocol) => [claim, protocol]));
  const rules = (direction, end) =>
    names.flatMap(([claim, protocol]) =>
      vipsByClaim[claim].map(
        (vip) =>
          `${vip.includes(':') ? 'ip6' : 'ip'} ${end}addr ${vip} ${protocol.toLowerCase()} ${end}port 81 counter name ${claim}_${protocol}_${direction};`,
      ),
    );
  const counters = names.flatMap((name) =>
    ['in', 'out'].map((direction) => `counter ${name.join('_')}_${direction} {}`),
  );
  const chain = (hook, lines) => `chain ${hook} { type filter hook ${hook} priority 0; ${lines.join(' ')} }`;
  await lab.on('client', [
    'nft',
    [
      'table inet totals {',
      ...counters,
      chain('output', rules('in', 'd')),
      chain('input', rules('out', 's')),
      '}',
    ].join('\n'),
  ]);
  afterwards(() => lab.on('client', ['nft', 'delete table inet totals']));
  return async () => {
    const { nftables } = JSON.parse(await lab.on('client', ['nft', '--json', 'list counters table inet totals']));
    return Object.fromEntries(nftables.flatMap(({ counter }) => (counter ? [[counter.name, counter]] : [])));
  };
}

/** Scrapes every agent until the returned function is called, which lists each series that has fallen or gone. */
function watchForFalls() {
  const [highest, falls] = [new Map(), []];
  const ending = new AbortController();
  const watching = NODES.map(async (node) => {
    for (; !ending.signal.aborted; await sleep(300)) {
      const text = await scrapeAgent(node).catch(() => undefined);
      if (!text) continue;
      const now = new Map(
        countersIn(text).map(({ name, labels, value }) => [`${node} ${name} ${JSON.stringify(labels)}`, value]),
      );
      for (const [key, value] of highest) if (key.startsWith(node) && !(now.get(key) >= value)) falls.push(key);
      for (const entry of now) if (entry[0].includes('"port":"81"')) highest.set(...entry);
    }
  });
  const stop = () => (ending.abort(), Promise.all(watching).then(() => falls));
  afterwards(stop);
  return stop;
}

describe("a Service's counters", () => {
  useCluster({});

  for (const announce of ['L2', 'BGP']) {
    it(`equal what the client sent and received in each mode, by ${announce}, while every agent restarts`, async () => {
      const router = announce === 'BGP' && (await routePool());
      const vipsByClaim = {};
      for (const [mode, annotations] of Object.entries(MODES)) {
        const claim = `${mode}${announce}`.toLowerCase();
        vipsByClaim[claim] = await serve(claim, annotations, SPEC);
        expect((await api.get('claim', claim)).status.forwarding.mode).to.equal(mode);
        if (router) await routedTo(router, vipsByClaim[claim]);
      }
      const [readClient, stopWatching] = [await countAtClient(vipsByClaim), watchForFalls()];
      const state = { isRestarting: true };
      let [rounds, sourcePort] = [0, 20_000];
      const restarts = (async () => {
        await sleep(1500);
        for (const node of NODES) await freshPod(node);
      })().finally(() => (state.isRestarting = false));
      for (; state.isRestarting; rounds++, await sleep(20)) {
        for (const vip of Object.values(vipsByClaim).flat()) {
          await ask('tcp', vip, 81, rounds % 5 ? 'x'.repeat(900) : 'large', 20_000);
          await askByUdp(vip, sourcePort++);
        }
      }
      await restarts;
      await sleep(1000);

      const [samples, client] = [await scrapeAll(), await readClient()];
      for (const claim of Object.keys(vipsByClaim)) {
        for (const protocol of ['TCP', 'UDP']) {
          const sum = (name, more) =>
            sumOf(samples, `berth_claim_${name}_total`, { namespace: 'default', claim, port: '81', protocol, ...more });
          expect([sum('connections'), sum('unanswered')], `${claim} ${protocol}`).to.deep.equal([rounds * 2, 0]);
          for (const direction of ['in', 'out']) {
            const { bytes, packets } = client[`${claim}_${protocol}_${direction}`];
            const what = `${claim} ${protocol} ${direction}`;
            expect(sum('bytes', { direction }), what).to.be.closeTo(bytes, bytes / 100);
            expect(sum('packets', { direction }), what).to.be.closeTo(packets, packets / 100);
          }
        }
      }
      expect(await stopWatching()).to.deep.equal([]);
    });
  }

  it('count a client inside the cluster once, in each mode', async () => {
    for (const [mode, annotations] of Object.entries(MODES)) {
      const claim = `inside-${mode.toLowerCase()}`;
      const [vip] = await serve(claim, annotations, SPEC, 'n1');
      for (const from of ['n1', 'n2', 'pod/echo-n1', 'pod/echo-n2']) await askFrom(lab, from, ['tcp', vip, 81], 20_000);
      expect(sumOf(await scrapeAll(), 'berth_claim_connections_total', { claim, port: '81' }), mode).to.equal(4);
    }
  });

  it('give each drop its reason, and each refusal its pod', async () => {
    const refusing = {
      ...SPEC,
      ports: ports(80, 81).map((port) => (port.port === 81 ? { ...port, targetPort: 8081 } : port)),
    };
    for (const mode of ['KubeProxy', 'NAT', 'Direct']) {
      const claim = `drops-${mode.toLowerCase()}`;
      const vips = await serve(claim, MODES[mode], { ...refusing, selector: { app: 'echo', node: 'n3' } }, 'n1');
      const sum = async (name, labels) =>
        sumOf(await scrapeAll(), `berth_claim_${name}_total`, { claim, port: '81', ...labels });
      const tryAll = () => inParallel(6, (index) => accepts(vips[index % 2], 81, 300));
      await tryAll();
      for (const vip of vips) await succeeds(ask('udp', vip, 81, 'hello', 300));
      expect(await sum('unanswered', { pod: 'echo-n3', protocol: 'TCP' }), mode).to.equal(6);
      expect(await sum('unanswered', { pod: 'echo-n3', protocol: 'UDP' }), mode).to.equal(2);

      await api.patch('service', claim, { spec: { loadBalancerSourceRanges: ['198.51.100.0/24', '2001:db8:1::/64'] } });
      await until('the ranges', async () => !(await accepts(vips[0], 80)) && !(await accepts(vips[1], 80)));
      await tryAll();
      expect(await sum('drops', { reason: 'source_range' }), mode).to.equal(6);

      await api.patch('service', claim, { spec: { loadBalancerSourceRanges: null, selector: { app: 'none' } } });
      await api.claimWith(claim, 'Ready', 'NoEndpoints');
      for (const vip of vips)
        await until(
          'a refusal',
          async () => (await ask('tcp', vip, 80).catch((error) => error)).code === 'ECONNREFUSED',
        );
      await tryAll();
      expect([await sum('drops', { reason: 'no_backend' }), await sum('drops')], mode).to.deep.equal([6, 12]);
    }
  });

  it("sum a set's pods in one series, which keeps what a deleted pod has carried", async () => {
    const names = ['game-0', 'game-1', 'game-2'];
    // The series of an earlier test's set outlasts its pods.
    const ownerReferences = IN_A_SET.ownerReferences.map((owner) => ({ ...owner, name: 'trio' }));
    for (const [index, name] of names.entries())
      await api.create('pod', name, echoPod(NODES[index], { ...exposed('7777/TCP'), ownerReferences }));
    for (const name of names) {
      const { status } = await api.claimWith(`${name}.pod`, 'Ready', 'Serving');
      await until('the pod', async () => ask('udp', (await api.get('pod', name)).status.podIP, 7779, 'up?', 200));
      for (let times = 0; times < 5; times++) await ask('tcp', status.addresses[0].address, status.listeners[0].port);
    }
    await api.delete('pod', 'game-0');
    await until('its claim to go', async () => !(await api.get('claim', 'game-0.pod')));
    const series = (await scrapeAll()).filter(
      ({ name, labels }) => name === 'berth_claim_connections_total' && /^(trio|game-)/.test(labels.claim),
    );
    const labels = { namespace: 'default', claim: 'trio.set', port: '7777', protocol: 'TCP' };
    expect(series).to.deep.equal(NODES.map(() => ({ name: 'berth_claim_connections_total', labels, value: 5 })));
  });

  it("never fall when the ruleset is flushed, and give an address's next Service none of the last one's", async () => {
    await startBackend('web-n2', 'n2');
    const [spec, wanted] = [{ selector: { app: 'web' }, ports: ports(80, 81) }, { addresses: '192.0.2.140' }];
    const connections = async (claim) =>
      sumOf(await scrapeAll(), 'berth_claim_connections_total', { claim, port: '81' });
    const [vip] = await serve('first', wanted, spec);
    await inParallel(5, () => ask('tcp', vip, 81));
    expect(await connections('first')).to.equal(5);
    await lab.on('n2', ['nft', 'delete table ip berth']);
    await until('the repair', () => accepts(vip, 80));
    await inParallel(7, () => ask('tcp', vip, 81));
    await api.delete('service', 'first');
    await api.create('service', 'second', service(wanted, spec));
    await api.claimWith('second', 'Ready', 'Serving');
    await sleep(1000);
    await inParallel(3, () => ask('tcp', vip, 81));
    expect([await connections('first'), await connections('second')]).to.deep.equal([12, 3]);
  });
});
