// `make bench SCENARIOS=silent-pod` times what these tests only wait for.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, podsIn, repliesOf, servedBy, startBackend } from '../e2e/backends.ts';
import { api, BOTH, freshPod, lab, serve, setForwarding, stopControllers, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ports } from '../lab/clients/objects.ts';
import { ask, Flow } from '../lab/clients/traffic.ts';
import { ipv4Of, ipv6Of, NODES, setSwitchRules } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { filterIn, keepConnecting, nftIn, silentPorts, takeBridgeDown } from './faults.ts';

const TCP = { protocols: ['tcp'] };
const OTHERS = ['echo-n1', 'echo-n3'];
const NO_NEW_CONNECTIONS = 'tcp flags syn drop';

const reported = (wanted) =>
  until(`the nodes to report [${wanted.join()}]`, async () =>
    expect([...new Set(await silentPorts())]).to.deep.equal(wanted),
  );

/** Returns a function that tells how many SYNs a pod has had from its own node. */
async function countProbes(pod, node) {
  const [nft, number] = [await nftIn(pod), node.slice(1)];
  const rules = [`ip saddr 10.244.${number}.1`, `ip6 saddr fd00:244:0:${number}::1`].map(
    (from) => `${from} tcp flags syn counter;`,
  );
  await nft(`table inet probes { chain in { type filter hook input priority -10; ${rules.join(' ')} }; }`);
  afterwards(() => nft('delete table inet probes'));
  return async () =>
    [...(await nft('list table inet probes')).matchAll(/packets (\d+)/g)].reduce(
      (sum, [, count]) => sum + Number(count),
      0,
    );
}

describe('a ready pod that does not answer', () => {
  useCluster({});
  afterEach(() => reported([]));

  for (const forwarding of ['Direct', 'NAT']) {
    it(`gets no new connections under ${forwarding}, keeps its old ones, and returns by itself`, async () => {
      const vips = await serve('web', { forwarding }, BOTH, 'n1');
      const probes = await countProbes('echo-n2', 'n2');
      await servedBy(vips, ECHOES);
      const flows = await openFlows(vips, ['tcp'], 15);
      await sleep(1500);
      expect(await probes(), 'while all is well').to.equal(0);

      const [client, mend] = [keepConnecting(vips), await filterIn('echo-n2', NO_NEW_CONNECTIONS)];
      await reported(['n2 7777 Silent']);
      await servedBy(vips, OTHERS, TCP);
      await freshPod('n2');
      expect(
        (await client.next(3000)).filter(({ ok }) => !ok),
        'also after a restart of its agent',
      ).to.deep.equal([]);
      await servedBy(vips, ECHOES, { protocols: ['udp'] });
      await expectIntact(flows);
      client.stop();
      await mend();
      await reported([]);
      await servedBy(vips, ECHOES);
      await expectIntact(flows);
    });

    it(`costs a patient client under ${forwarding} no connection`, async () => {
      const vips = await serve('web', { forwarding }, BOTH, 'n2');
      await servedBy(vips, ECHOES);
      await filterIn('echo-n2');
      const replies = await Promise.all(
        vips.flatMap((vip) => Array.from({ length: 20 }, () => ask('tcp', vip, 80, 'hello', 40_000))),
      );
      expect(podsIn(replies)).to.deep.equal(OTHERS);
    });
  }

  it('is left out beside a good pod of its node, only on the port that is silent, and with no controller', async () => {
    for (const [name, node] of Object.entries({ 'web-a': 'n2', 'web-b': 'n2', 'web-c': 'n3' }))
      await startBackend(name, node);
    const both = [...ports(80), { name: 'other', protocol: 'TCP', port: 81, targetPort: 7778 }];
    const vips = await serve('web', {}, { ...BOTH, selector: { app: 'web' }, ports: both });
    await servedBy(vips, ['web-a', 'web-b', 'web-c'], TCP);
    await stopControllers();
    await filterIn('web-a', 'tcp dport 7777 reject with tcp reset');
    await servedBy(vips, ['web-b', 'web-c'], TCP);
    await reported(['n2 7777 Refusing']);
    await servedBy(vips, ['web-a', 'web-b', 'web-c'], { ...TCP, port: 81 });
  });

  it('is left out under Direct while no node reaches the API server', async () => {
    const vips = await serve('web', {}, BOTH, 'n1');
    await servedBy(vips, ECHOES);
    await setSwitchRules(lab, `ip saddr { ${NODES.map(ipv4Of).join()} } tcp dport 6443 drop`);
    const mend = await filterIn('echo-n2');
    await servedBy(vips, OTHERS, TCP);
    await mend();
    await servedBy(vips, ECHOES, TCP);
  });

  it('loses the clients that had an affinity to it', async () => {
    const [vip] = await serve('web', {}, { sessionAffinity: 'ClientIP' });
    const { pod } = await ask('tcp', vip, 80);
    await filterIn(pod);
    const replies = await until('another pod', () => repliesOf('tcp', vip, 10, { timeoutMs: 900 }));
    expect(podsIn(replies)).to.have.length(1).and.not.to.include(pod);
  });

  it('is one of at most half of the pods that are left out, and every node leaves out the same', async () => {
    const [vip] = await serve('web', { forwarding: 'NAT' }, {});
    const client = keepConnecting([vip], { everyMs: 20 });
    for (const pod of ['echo-n2', 'echo-n3']) await filterIn(pod);
    await reported(['n2 7777 Silent', 'n3 7777 Silent']);
    const targetsOn = async (node) => [
      ...new Set(
        (await lab.on(node, ['nft', 'list map ip berth choices'])).match(/(?<=tcp \. 80 \. \d : 10\.244\.)\d/g),
      ),
    ];
    for (const node of NODES)
      await until(`the rules of ${node}`, async () => expect(await targetsOn(node)).to.have.members(['1', '3']));
    const attempts = await client.next(3000);
    expect(attempts.filter(({ ok }) => ok).length / attempts.length).to.be.within(0.3, 0.7);
  });

  it('is not what a flood makes of a pod, when a NetworkPolicy drops that client', async () => {
    // On the addresses of earlier tests, a reused port of the client would meet their flows, which may be masqueraded.
    const vips = await serve('web', { addresses: '192.0.2.141, 2001:db8::141' }, BOTH, 'n1');
    // This is how a pod network enforces a policy: where the node forwards to the pod, and not for the node's own packets.
    const rules = `ip saddr ${ipv4Of('client')} oifname cni0 drop; ip6 saddr ${ipv6Of('client')} oifname cni0 drop;`;
    for (const node of NODES) {
      await lab.on(node, [
        'nft',
        `table inet isolation { chain pass { type filter hook forward priority 0; ${rules} }; }`,
      ]);
      afterwards(() => lab.on(node, ['nft', 'delete table inet isolation']));
    }
    const [probes, stop] = [await countProbes('echo-n2', 'n2'), new AbortController()];
    afterwards(() => stop.abort());
    const [berthNodes, seen] = [await api.follow('berthNode', stop.signal), []];
    berthNodes.onChange((_, now) => seen.push(...(now.status.silentPods ?? [])));
    const attempts = await keepConnecting(vips, { everyMs: 4, timeoutMs: 300 }).next(10_000);
    expect(attempts.filter(({ ok }) => !ok))
      .to.have.length.above(1000)
      .and.to.have.length(attempts.length);
    expect(await probes()).to.be.within(1, 40);
    expect(seen).to.deep.equal([]);
  });
});

describe('a node that passes no packet to its pods', () => {
  useCluster({});

  const FAULTS = {
    "its pods' bridge is down": () => takeBridgeDown('n2'),
    'it does not forward': () => setForwarding('n2', false).then(() => () => setForwarding('n2', true)),
  };
  for (const [title, fault] of Object.entries(FAULTS)) {
    it(`gets no TCP connection and no UDP flow when ${title}`, async () => {
      const vips = [
        ...(await serve('direct', {}, BOTH, 'n1')),
        ...(await serve('nat', { forwarding: 'NAT' }, BOTH, 'n1')),
      ];
      await servedBy(vips, ECHOES);
      const streams = vips.flatMap((vip) => Array.from({ length: 15 }, () => new Flow('udp', vip, 80).stream(100)));
      afterwards(() => streams.forEach((stream) => stream.close()));
      await until('a stream to n2', () => streams.some(({ replies }) => replies.at(-1)?.pod === 'echo-n2'));
      const mend = await fault();
      await servedBy(vips, OTHERS);
      const since = performance.now();
      await until('every stream to go on', () => streams.every(({ replies }) => replies.at(-1)?.at > since));
      await mend();
      await servedBy(vips, ECHOES);
    });
  }
});
