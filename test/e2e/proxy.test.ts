import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { parseAddress, toHex } from '../../operator/api/values/address.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { awaitRollout } from '../lab/cluster/cluster.ts';
import { cut, FAR, mend, NODES } from '../lab/cluster/network.ts';
import { pidsOf } from '../lab/cluster/node.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { accepts, ask, askFrom, Flow } from '../lab/clients/traffic.ts';
import { ECHOES, podsIn, repliesOf, servedBy } from './backends.ts';
import { api, BEHIND_N3, BOTH, freshPod, lab, onlyOn, serve, startEcho, useCluster } from './fixture.ts';

const WEB = [{ name: 'http', port: 80, targetPort: 7780, appProtocol: 'http' }];
const SOURCE = { 'stickiness-method': 'sourcebased' };
const cookies = (params) => ({ 'stickiness-method': 'LbCookie', ...(params && { 'stickiness-params': params }) });
const CLIENTS = 200;

async function fetchPage(host, cookie, agent = false) {
  const request = get({ host, agent, headers: cookie ? { cookie } : {}, signal: AbortSignal.timeout(5000) });
  const [response] = await once(request, 'response');
  return { ...(await json(response)), set: response.headers['set-cookie'] ?? [], reused: request.reusedSocket };
}

/** A client that keeps its cookies. Each call returns the pod that answered. */
function browser(vip) {
  const jar = new Map();
  return async () => {
    const { pod, set } = await fetchPage(vip, [...jar].map((pair) => pair.join('=')).join('; '));
    for (const line of set) jar.set(...line.split(';')[0].split('='));
    return pod;
  };
}

/** A client with an address of its own, which must reach one pod on both ports. */
const caller = (vip, index) => async () => {
  const flows = [80, 81].map((port) => new Flow('tcp', vip, port, `198.19.0.${index + 1}`));
  const [first, second] = await Promise.all(flows.map((flow) => flow.ask().finally(() => flow.close())));
  expect(second.pod).to.equal(first.pod);
  return first.pod;
};

async function podsOf(clients) {
  const pods = [];
  await inParallel(clients.length, async (index) => (pods[index] = await clients[index]()));
  return pods;
}

describe('a proxied Service', () => {
  useCluster();

  it('holds 200 clients by each method and cookie mode, through a failover and a scale-up', async () => {
    await lab.ip('client', 'route add local 198.19.0.0/24 dev lo');
    afterwards(() => lab.ip('client', 'route delete local 198.19.0.0/24 dev lo'));
    const addPod = (index) => startEcho(`shop-${index}`, 'n3', { app: 'shop' });
    await inParallel(4, addPod);
    const kinds = {
      source: SOURCE,
      insert: cookies(),
      rewrite: cookies('mode=rewrite,cookie-name=sid'),
      prefix: cookies('Mode=PREFIX, cookie-name=sid,'),
    };
    const backends = (count) =>
      until(`${count} backends`, async () =>
        (await api.list('claim')).every(({ status }) => status.backends.length === count),
      );
    const groups = await Promise.all(
      Object.entries(kinds).map(async ([name, annotations]) => {
        const spec = { selector: { app: 'shop' }, ports: name === 'source' ? ports(80, 81) : WEB };
        const [vip] = await serve(name, annotations, spec, 'n1');
        const clientAt = (index) => (name === 'source' ? caller(vip, index) : browser(vip));
        return { name, vip, clientAt, clients: Array.from({ length: CLIENTS }, (_, index) => clientAt(index)) };
      }),
    );
    await backends(4);
    for (const group of groups) {
      group.first = await podsOf(group.clients);
      expect(new Set(group.first).size, group.name).to.equal(4);
    }

    await cut(lab, 'n1');
    for (const { name, vip, clients, first } of groups) {
      await until('the standby', () => accepts(vip, 80));
      // In another order, or a round robin would pass too.
      expect((await podsOf(clients.toReversed())).toReversed(), name).to.deep.equal(first);
    }
    await mend(lab, 'n1');
    await onlyOn(
      groups.map(({ vip }) => vip),
      'n2',
    );

    await addPod(4);
    for (const { name, clients, clientAt, first } of groups) {
      let newcomers = 0;
      await until('a newcomer to reach the new pod', async () => (await clientAt(newcomers++ % 250)()) === 'shop-4');
      const moved = (await podsOf(clients)).filter((pod, index) => pod !== first[index]);
      expect(moved.length, name).to.be.at.most(name === 'source' ? CLIENTS * 0.3 : 0);
      expect(moved.filter((pod) => pod !== 'shop-4')).to.deep.equal([]);
    }
  });

  it('keeps a client on one pod under sessionAffinity, over TCP and UDP', async () => {
    const [vip] = await serve('web', { hostname: 'web.example.com' }, {});
    await servedBy([vip], ECHOES);
    await api.patch('service', 'web', { spec: { sessionAffinity: 'ClientIP' } });
    for (const protocol of ['tcp', 'udp'])
      await until(`one pod over ${protocol}`, async () =>
        expect(podsIn(await repliesOf(protocol, vip, 40))).to.have.length(1),
      );
  });

  it('keeps a download and an idle connection through changes of policy and backends, and a rollout of the agents', async () => {
    const [vip] = await serve('web', cookies(), { ...BEHIND_N3, ports: WEB }, 'n1');
    const [download] = await once(get({ host: vip, path: '/download', agent: false }), 'response');
    afterwards(() => download.destroy());
    let bytes = 0;
    download.on('data', ({ length }) => (bytes += length)).on('error', () => undefined);
    const idle = new Agent({ keepAlive: true });
    afterwards(() => idle.destroy());
    await fetchPage(vip, '', idle);

    await api.annotate('service', 'web', { 'berth.dev/stickiness-params': 'cookie-name=other' });
    await until('the new cookie', async () => (await fetchPage(vip)).set.join().includes('other='));
    await api.patch('service', 'web', { spec: { selector: { node: 'n2' } } });
    await until('the new backend', async () => (await fetchPage(vip)).pod === 'echo-n2');
    await lab.kubectl('rollout', 'restart', 'daemonset/berth-agent', '--namespace=berth-system');
    await awaitRollout(lab);
    await api.annotate('service', 'web', { 'berth.dev/stickiness-method': null, 'berth.dev/stickiness-params': null });
    await until('kube-proxy to take over', async () => (await fetchPage(vip)).from === undefined);

    const sofar = bytes;
    await until('the download to go on', () => bytes > sofar + 10_000, 10_000);
    expect(await fetchPage(vip, '', idle)).to.include({ reused: true, pod: 'echo-n3' });
  });

  describe('with connections held open to another', () => {
    const processes = () => Promise.all(NODES.map((node) => pidsOf(lab, node, 'haproxy', '-')));
    async function holdOpen(vip) {
      const flow = new Flow('tcp', vip, 80);
      afterwards(() => flow.close());
      await flow.ask();
      return flow;
    }

    it('takes thirty endpoint changes with no new process and no connection ended, by each method', async () => {
      const others = await serve('other', SOURCE, BEHIND_N3, 'n1');
      const spec = {
        ...BOTH,
        selector: { app: 'echo', node: 'n1' },
        ports: [...WEB, { ...ports(81)[0], name: 'raw' }],
      };
      const groups = { hashed: await serve('hashed', SOURCE, spec), baked: await serve('baked', cookies(), spec) };
      const flows = await Promise.all(others.map(holdOpen));
      const own = new Flow('tcp', groups.hashed[0], 81);
      afterwards(() => own.close());
      await own.ask();
      // A reload leaves its old process for a moment, even with no connection.
      await until('one worker on each node', async () => (await processes()).every(({ length }) => length === 2));
      const before = await processes();

      for (let change = 1; change <= 30; change++) {
        const node = NODES[change % NODES.length];
        for (const name of Object.keys(groups)) await api.patch('service', name, { spec: { selector: { node } } });
        for (const vip of Object.values(groups).flat())
          await until(`the pod on ${node}`, async () => (await fetchPage(vip)).pod === `echo-${node}`);
      }
      expect(await processes()).to.deep.equal(before);
      const replies = await Promise.all([own, ...flows].map((flow) => flow.ask()));
      expect(replies.map(({ pod }) => pod)).to.deep.equal(['echo-n1', 'echo-n3', 'echo-n3']);
      const { id } = (await api.get('claim', 'baked')).status.backends[0];
      expect((await fetchPage(groups.baked[0])).set.join()).to.contain(`=${id};`);
    });

    it('leaves at most 16 old processes behind its changes of listeners, and ends only the oldest', async () => {
      const [other] = await serve('other', { ...SOURCE, 'pin-node': 'n1' }, BEHIND_N3);
      // One family only: each address has its own VipBinding, so a change of two addresses may take two reloads.
      const [vip] = await serve('web', { ...SOURCE, 'pin-node': 'n1' }, { selector: BEHIND_N3.selector });
      const flows = [];
      for (let port = 81; port <= 98; port++) {
        await until('the old process to stop listening', async () =>
          expect((await lab.on('n1', ['ss', '-Hltnp', 'src', other])).match(/pid=/g)).to.have.length(1),
        );
        flows.push(await holdOpen(other));
        await api.patch('service', 'web', { spec: { ports: ports(port) } });
        await until(`port ${port}`, () => accepts(vip, port, 300));
      }
      await until('the master and 17 workers', async () => expect((await processes())[0]).to.have.length(18));
      const alive = await Promise.all(flows.map((flow) => succeeds(flow.ask('still there?', 2000))));
      expect(alive).to.deep.equal(flows.map((_, index) => index >= 2));
    });
  });

  it("sends a PROXY header with the client's address and the VIP's port", async () => {
    const spec = { ...BOTH, ports: [{ port: 80, targetPort: 7781 }] };
    const headers = async (vips) =>
      Promise.all(vips.map(async (vip) => (await askFrom(lab, 'far', ['tcp', vip, 80])).text));
    const first = await serve('first', { 'proxy-protocol': 'V1' }, spec);
    expect((await headers(first)).map((text) => text.split('\r')[0].replace(/ \d+ 80$/, ''))).to.deep.equal([
      `PROXY TCP4 ${FAR.IPv4} ${first[0]}`,
      `PROXY TCP6 ${FAR.IPv6} ${first[1]}`,
    ]);
    const second = await serve('second', { 'proxy-protocol': 'v2' }, spec);
    for (const [index, text] of (await headers(second)).entries()) {
      const pair = [Object.values(FAR)[index], second[index]].map((address) => toHex(parseAddress(address))).join('');
      expect(Buffer.from(text, 'latin1').toString('hex')).to.match(
        new RegExp(`^0d0a0d0a000d0a515549540a21.{6}${pair}.{4}0050`),
      );
    }
  });

  it('[basic] shows a hostname once, answers on TCP and UDP from everywhere, and hides the private port', async () => {
    const vips = await serve('web', { hostname: 'LB.Example.com' }, BEHIND_N3, 'n1');
    const { ingress } = (await api.get('service', 'web')).status.loadBalancer;
    expect(ingress.map(({ hostname, ip }) => [hostname, ip])).to.deep.equal([['lb.example.com', undefined]]);
    const privatePort = Number(/100:(\d+)/.exec(await lab.on('n1', ['ss', '-Hltn4']))[1]);
    for (const vip of vips) {
      for (const where of ['far', 'n1', 'n2', 'pod/echo-n1', 'pod/echo-n3']) {
        const replies = await Promise.all(['tcp', 'udp'].map((protocol) => askFrom(lab, where, [protocol, vip, 80])));
        expect(
          replies.map(({ pod }) => pod),
          where,
        ).to.deep.equal(['echo-n3', 'echo-n3']);
      }
      expect(await accepts(vip, privatePort)).to.equal(false);
      expect(await succeeds(askFrom(lab, 'n1', ['tcp', vip, privatePort], 500))).to.equal(false);
    }
    expect(await accepts('192.0.2.11', privatePort)).to.equal(false);
  });

  it('obeys source ranges and the policy Local', async () => {
    const spec = { externalTrafficPolicy: 'Local', loadBalancerSourceRanges: [`${FAR.IPv4}/32`] };
    await api.create('service', 'web', service(SOURCE, spec));
    const { status } = await api.claimWith('web', 'Ready', 'Serving');
    const [{ address }] = status.addresses;
    for (const protocol of ['tcp', 'udp']) {
      expect(await succeeds(ask(protocol, address, 80, 'hello', 500))).to.equal(false);
      for (let round = 0; round < 3; round++)
        expect((await askFrom(lab, 'far', [protocol, address, 80])).pod).to.equal(`echo-${status.node}`);
    }
  });

  it("keeps its policy through a refused change and a restart, and holds up nobody else's", async () => {
    const spec = { ...BEHIND_N3, ports: WEB };
    const [[vip], [other]] = [
      await serve('web', cookies('cookie-name=good,domain=example.com,indirect=true'), spec),
      await serve('other', cookies(), spec),
    ];
    const expectGood = async () =>
      expect((await fetchPage(vip)).set.at(-1)).to.match(/^good=[\da-f]{16}; path=\/; domain=example.com$/);
    const change = (name, params) => api.annotate('service', name, { 'berth.dev/stickiness-params': params });
    await expectGood();

    await change('web', 'cookie-name=a b,mode=sideways');
    await api.claimWith('web', 'PolicyAccepted', 'InvalidPolicy');
    expect(await api.eventOn(await api.get('service', 'web'), 'InvalidPolicy'))
      .to.contain('has a space')
      .and.to.contain('insert, rewrite, prefix');
    await expectGood();

    await Promise.all([
      change('web', 'cookie-name=sid,mode=rewrite,indirect=true'),
      change('other', 'cookie-name=changed'),
    ]);
    await until("the other's change", async () => (await fetchPage(other)).set.join().includes('changed='));
    await api.claimWith('web', 'PolicyAccepted', 'RefusedByHAProxy');
    expect(await api.eventOn(await api.get('service', 'web'), 'RefusedByHAProxy')).to.contain('incompatible');
    await lab.kubectl('delete', 'pods', '--all', '--namespace=berth-system');
    await awaitRollout(lab);
    await sleep(3000);
    await until('the working policy', () => expectGood().then(() => true));
    await api.claimWith('web', 'PolicyAccepted', 'RefusedByHAProxy');

    await change('web', 'cookie-name=mended');
    await api.claimWith('web', 'PolicyAccepted', 'PolicyAccepted');
    await until('the mended policy', async () => (await fetchPage(vip)).set.join().includes('mended='));
  });

  it('moves to a node that had no role only once its HAProxy listens, and a hanging HAProxy holds up no other Service', async () => {
    const vips = await serve('web', { ...SOURCE, 'pin-node': 'n1' }, BEHIND_N3);
    const attempts = [];
    const timer = setInterval(() => attempts.length < 4000 && attempts.push(accepts(vips[0], 80, 950)), 10);
    afterwards(() => clearInterval(timer));
    await api.annotate('service', 'web', { 'berth.dev/pin-node': 'n2' });
    await onlyOn(vips, 'n2');
    await sleep(500);
    clearInterval(timer);
    expect(await Promise.all(attempts))
      .to.include(true)
      .and.not.to.include(false);

    const hanging = await pidsOf(lab, 'n2', 'haproxy', '-');
    for (const pid of hanging) process.kill(pid, 'SIGSTOP');
    afterwards(() => succeeds(run(['kill', '-CONT', ...hanging.map(String)])));
    await api.patch('service', 'web', { spec: { ports: ports(80, 81) } });
    await onlyOn(await serve('plain', { 'pin-node': 'n2' }), 'n2');
    expect(hanging).not.to.have.length(0);
  });

  it('leaves a node whose HAProxy is down, unless all are, and a plain Service stays', async () => {
    const [vips, plain] = await Promise.all([
      serve('web', SOURCE, BEHIND_N3, 'n1'),
      serve('plain', {}, BEHIND_N3, 'n1'),
    ]);
    const freeze = async (node) => {
      for (const pid of await pidsOf(lab, node, 'haproxy', '-')) process.kill(pid, 'SIGSTOP');
      afterwards(async () => (await pidsOf(lab, node, 'haproxy', '-')).forEach((pid) => process.kill(pid, 'SIGCONT')));
    };
    await freeze('n1');
    await onlyOn(vips, 'n2');
    expect((await ask('tcp', vips[0], 80)).pod).to.equal('echo-n3');
    await onlyOn(plain, 'n1');
    for (const node of NODES.slice(1)) await freeze(node);
    const { status } = await api.claimWith('web', 'Ready', 'ProxyDown');
    await until('UDP to be served', () => ask('udp', vips[0], 80, 'up?', 300));
    await freshPod(status.node, 'proxy');
    await api.claimWith('web', 'Ready', 'Serving');
  });
});
