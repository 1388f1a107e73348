// Berth is installed beside the MetalLB or kube-vip of the add-on file PEER, and takes Services over under traffic.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { api, lab, startEcho } from '../e2e/fixture.ts';
import { startRouter } from '../e2e/routing.ts';
import { undoAll } from '../lab/afterwards.ts';
import { berth, diagnosed } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { accepts, keepProbing } from '../lab/clients/traffic.ts';
import { readAddon } from '../lab/cluster/addon.ts';
import { installBerth } from '../lab/cluster/cluster.ts';
import { holdersOf, macOf, NODES, ownAddress } from '../lab/cluster/network.ts';
import { ASN } from '../lab/cluster/router.ts';
import { succeeds, until } from '../lab/shell.ts';

const peer = readAddon(process.env.PEER);
const isMetallb = /metallb/i.test(peer.name);
const EVERY_MS = 20;
const LONGEST_MS = 600_000;

const apply = (...items) =>
  until('their webhook', () =>
    lab.on('client', ['kubectl', '--kubeconfig', lab.kubeconfig, 'apply', '-f', '-'], {
      input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    }),
  );
const theirs = (kind, name, spec) => ({
  apiVersion: `metallb.io/${kind === 'BGPPeer' ? 'v1beta2' : 'v1beta1'}`,
  kind,
  metadata: { name, namespace: 'metallb-system' },
  spec,
});

async function run(...args) {
  const { code, stdout, stderr } = await berth(args);
  if (process.env.VERBOSE) console.log(stdout + stderr);
  expect(code, stdout + stderr).to.equal(0);
  return stdout;
}

/** Creates Services that the other load balancer serves, and returns the address of each. */
async function theirServices(names, annotations) {
  const vips = {};
  for (const name of names) await api.create('service', name, service(annotations));
  for (const name of names) {
    vips[name] = await until(`an address for ${name}`, async () => (await api.vipsOf(name))[0], 60_000);
    await until(`an answer from ${name}`, () => accepts(vips[name], 80), 60_000);
  }
  await sleep(3000);
  // A SYN that came before kube-proxy's rule stays untranslated for two minutes, and so would a later one from the same port.
  for (const vip of Object.values(vips))
    for (const node of NODES) await succeeds(lab.on(node, ['conntrack', '-D', '-d', vip]));
  return vips;
}

/**
 * Connects to each address every 20 ms meanwhile. Returns how many attempts each lost, and its longest gap. Any node's kube-proxy
 * would serve a client that has its MAC, so at layer 2 the client keeps forgetting those of the Services that move.
 */
async function underTraffic(vips, moving, work) {
  const attempts = Object.fromEntries(Object.keys(vips).map((name) => [name, []]));
  const started = performance.now();
  const attempt = async (name) => {
    const socket = connect(80, vips[name]);
    // After a pause of this process, timers run before the news of a connection is read.
    const isLate = sleep(900).then(() => setImmediate(false));
    const isOpen = await Promise.race([succeeds(once(socket, 'connect')), isLate]);
    // The client is its own router, and would send the last ACK of an orderly close to another node, which leaves a stale flow.
    socket.on('error', () => undefined)[isOpen ? 'resetAndDestroy' : 'destroy']();
    return isOpen && performance.now();
  };
  const timers = [
    setInterval(() => {
      if (performance.now() - started < LONGEST_MS)
        for (const name in vips) void attempt(name).then((time) => attempts[name].push(time));
    }, EVERY_MS),
    setInterval(() => moving.forEach((name) => succeeds(lab.ip('client', `neighbour flush to ${vips[name]}`))), 100),
  ];
  const stopProbing = await keepProbing(
    lab,
    Object.keys(vips).flatMap((name) => (moving.includes(name) ? [] : vips[name])),
  );
  try {
    await sleep(500).then(work);
    await sleep(4000);
  } finally {
    timers.forEach(clearInterval);
    await stopProbing();
  }
  const [ended, results] = [performance.now(), {}];
  await sleep(1000);
  for (const name in vips) {
    const all = attempts[name];
    const times = [started, ...all.filter(Boolean), ended].sort((a, b) => a - b);
    const gapMs = Math.round(Math.max(...times.slice(1).map((time, index) => time - times[index])));
    results[name] = { attempts: all.length, lost: all.filter((time) => !time).length, gapMs };
  }
  return results;
}

async function expectMove(vips, moving, work) {
  const results = await underTraffic(vips, moving, work);
  const staying = Object.keys(vips).filter((name) => !moving.includes(name));
  const sum = (field) => staying.reduce((total, name) => total + results[name][field], 0);
  const gaps = moving.map((name) => `${name}: gap ${results[name].gapMs} ms, ${results[name].lost} lost; `);
  console.log(`      ${gaps.join('')}the others lost ${sum('lost')} of ${sum('attempts')}`);
  for (const name of moving) expect(results[name].gapMs, name).to.be.below(1000);
  expect(sum('lost'), JSON.stringify(results)).to.equal(0);
  for (const name in vips) expect(await api.vipsOf(name)).to.deep.equal([vips[name]]);
}

const versionsOf = (names) =>
  Promise.all(names.map(async (name) => (await api.get('service', name)).metadata.resourceVersion));

async function expectQuiet(names) {
  const before = await versionsOf(names);
  await sleep(3000);
  expect(await versionsOf(names)).to.deep.equal(before);
}

const isBerths = async (name) => !!(await api.get('claim', name))?.status?.addresses;

describe(`beside ${peer.name}`, () => {
  let vips;
  before(async () => {
    await Promise.all(NODES.map((node) => startEcho(`echo-${node}`, node, { app: 'echo' })));
    const addresses = '192.0.2.200-192.0.2.219';
    const metadata = { name: 'kubevip', namespace: 'kube-system' };
    await (isMetallb
      ? apply(
          theirs('IPAddressPool', 'lan', { addresses: [addresses] }),
          theirs('L2Advertisement', 'lan', { ipAddressPools: ['lan'] }),
        )
      : apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'range-global': addresses } }));
    vips = await theirServices(['a', 'b', 'c', 'stays']);
  });
  after(undoAll);

  it("an install with the chart's defaults and a pool of its own writes nothing to their Services", async () => {
    const before = await versionsOf(Object.keys(vips));
    await installBerth(lab);
    await api.create('pool', 'trial', { spec: { addresses: ['192.0.2.100-192.0.2.109'] } });
    await api.create('service', 'trial', service({}, { loadBalancerClass: 'berth.dev/berth' }));
    await api.claimWith('trial', 'Ready', 'Serving');
    await until('an answer from Berth', () => accepts('192.0.2.100', 80));
    expect(await versionsOf(Object.keys(vips))).to.deep.equal(before);
    expect((await diagnosed('Other balancers')).level).to.equal('warning');
  });

  it('a new Service with no class is theirs', async () => {
    Object.assign(vips, await theirServices(['new']));
    expect(vips.new).to.match(/^192\.0\.2\.2\d\d$/);
    await expectQuiet(['new', 'trial']);
  });

  it('--dry-run prints the changes, and makes none', async () => {
    const before = await versionsOf(['a']);
    expect(await run('adopt', 'svc/a', '--dry-run')).to.contain(isMetallb ? 'serviceSelectors' : 'kube-vip.io/ignore');
    expect([await versionsOf(['a']), (await api.list('pool')).length]).to.deep.equal([before, 1]);
  });

  /** The client's neighbour entry, once it has asked again. */
  async function answerer(vip) {
    await lab.ip('client', `neighbour flush to ${vip}`);
    await until(`an answer from ${vip}`, () => accepts(vip, 80));
    return lab.on('client', ['ip', 'neighbour', 'show', vip]);
  }

  for (const name of ['a', 'b', 'c'])
    it(`Service ${name} moves in at layer 2`, async () => {
      await expectMove(vips, [name], () => run('adopt', `svc/${name}`, '--yes'));
      const { status } = await api.get('binding', vips[name]);
      expect(await holdersOf(lab, vips[name])).to.deep.equal([status.node]);
      expect(await answerer(vips[name])).to.contain(await macOf(lab, status.node));
      await expectQuiet(Object.keys(vips));
    });

  it('an adopted address can be on any node, as the other load balancer has let go', async () => {
    for (const node of NODES) {
      await run('move', vips.a, node);
      await sleep(2500);
      expect(await holdersOf(lab, vips.a)).to.deep.equal([node]);
      expect(JSON.stringify((await api.get('binding', vips.a)).status.conditions)).not.to.contain('ForeignMAC');
    }
  });

  it('the other load balancer holds no elections for an adopted Service', async () => {
    const versionOf = async () => (await api.get('lease', 'default/kubevip-a'))?.metadata.resourceVersion;
    const before = await versionOf();
    await sleep(3000);
    expect(await versionOf()).to.equal(before);
  });

  it('Service b moves back', async () => {
    await expectMove(vips, ['b'], () => run('adopt', 'svc/b', '--undo', '--yes'));
    expect(await Promise.all(['a', 'b', 'c'].map(isBerths))).to.deep.equal([true, false, true]);
    expect(JSON.stringify((await api.get('service', 'b')).metadata.annotations)).not.to.contain('berth');
    await expectQuiet(Object.keys(vips));
  });

  for (const node of NODES)
    it(`Service b moves in again, and back from ${node}`, async () => {
      await expectMove(vips, ['b'], () => run('adopt', 'svc/b', '--yes'));
      await run('move', vips.b, node);
      await expectMove(vips, ['b'], () => run('adopt', 'svc/b', '--undo', '--yes'));
    });

  if (isMetallb)
    describe('by BGP', () => {
      let router, routed;
      const hopsOf = async (vip) => Object.keys(await router.nextHops(vip)).sort();
      const expectHops = (vip, nodes) =>
        until(`${vip} to be routed to ${nodes}`, async () =>
          expect(await hopsOf(vip)).to.deep.equal(nodes.map((node) => ownAddress(node, vip))),
        );
      const pool = (name, range, more) => [
        theirs('IPAddressPool', name, { addresses: [range], autoAssign: false }),
        theirs('BGPAdvertisement', name, { ipAddressPools: [name], ...more }),
      ];
      const session = { myASN: ASN.nodes, peerASN: ASN.router, peerAddress: '192.0.2.2' };
      before(async () => {
        router = await startRouter();
        await apply(theirs('BGPPeer', 'router', session), ...pool('routed', '203.0.113.0/26'));
        routed = await theirServices(['x', 'y', 'z', 'routed-stays'], { 'metallb.io/address-pool': 'routed' });
        await expectHops(routed.x, NODES);
      });

      it('nothing moves until Berth has a session, for which MetalLB gives up a node', async () => {
        const { code, stdout } = await berth(['adopt', 'svc/x', '--yes']);
        expect([code, stdout.includes('Berth has no BGP session')]).to.deep.equal([1, true]);
        const { items } = JSON.parse(await run('import', 'metallb', '-o', 'json'));
        const nodeSelectors = [{ matchExpressions: [{ key: 'berth.dev/adopt', operator: 'DoesNotExist' }] }];
        await expectMove(routed, [], async () => {
          await apply(...items.filter(({ kind }) => kind === 'BgpPeer'));
          await api.patch('node', 'n3', { metadata: { labels: { 'berth.dev/adopt': 'true' } } });
          await apply(theirs('BGPPeer', 'router', { ...session, nodeSelectors }));
          await until(
            'a session',
            async () => JSON.stringify((await api.get('bgpPeer', 'router')).status).includes('"state":"Established"'),
            60_000,
          );
        });
        await expectHops(routed.x, ['n1', 'n2']);
      });

      for (const name of ['x', 'y', 'z'])
        it(`Service ${name} moves in`, async () => {
          await expectMove(routed, [name], () => run('adopt', `svc/${name}`, '--yes'));
          await expectHops(routed[name], ['n3']);
        });

      it('Service y moves back', async () => {
        await expectMove(routed, ['y'], () => run('adopt', 'svc/y', '--undo', '--yes'));
        await expectHops(routed.y, ['n1', 'n2']);
        await expectQuiet(Object.keys(routed));
      });

      it('a pool whose advertisement cannot select Services moves as a whole, and back', async () => {
        await apply(...pool('whole', '203.0.113.64/26', { aggregationLength: 26 }));
        const both = await theirServices(['p', 'q'], { 'metallb.io/address-pool': 'whole' });
        const hops = async (nodes) =>
          expect(await hopsOf('203.0.113.64/26')).to.deep.equal(nodes.map((node) => ownAddress(node, both.p)));
        await expectMove({ ...routed, ...both }, ['p', 'q'], async () =>
          expect(await run('adopt', 'svc/p', '--yes')).to.contain('pool whole moves as a whole'),
        );
        await hops(['n3']);
        Object.assign(both, await theirServices(['later'], { 'metallb.io/address-pool': 'whole' }));
        await expectQuiet(['later']);
        await expectMove({ ...routed, ...both }, ['p', 'q', 'later'], () =>
          run('adopt', 'pool/whole', '--undo', '--yes'),
        );
        await hops(['n1', 'n2']);
      });
    });

  describe('at the end', () => {
    it('the imported pools replace those of the adopted addresses, and Berth serves new Services', async () => {
      const { items } = JSON.parse(await run('import', isMetallb ? 'metallb' : 'kube-vip', '-o', 'json'));
      const name = isMetallb ? 'lan' : 'global';
      for (const target of [`pool/${name}`, 'namespace/default']) await run('adopt', target, '--yes');
      await expectMove(vips, [], async () => {
        for (const [kind, key] of [
          ['deployment', peer.controller],
          ['daemonset', peer.agent],
        ])
          await lab.kubectl('delete', kind, key.split('/')[1], '-n', key.split('/')[0], '--cascade=foreground');
        await apply(...items.filter(({ kind }) => kind === 'VipPool'));
      });
      await api.create('service', 'last', service({ pools: name }));
      await api.claimWith('last', 'Ready', 'Serving');
      expect((await api.get('pool', name)).spec).to.deep.equal(items.find((item) => item.metadata.name === name).spec);
    });
  });
});
