// This host is the node. The host far, behind it, stands for a pod, and cp for a server outside.
import { mkdtempSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { register } from 'prom-client';
import { forwardingOf } from '../../operator/agent/dataplane/listeners.ts';
import { parseAddress, parseRange } from '../../operator/api/values/address.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { afterwards } from '../lab/afterwards.ts';
import { askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { FAR, ipv4Of, macOf, ownAddress } from '../lab/cluster/network.ts';
import { NFT_VERSIONS, nftCommand, nftRoot } from '../lab/install/nft.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { lab, nft, startDataplane, statusOf, useHost, VIPS } from './fixture.ts';

const FIRST_PORT = 59_392;
const seenBy = async (host, { text }, protocol = 'tcp', waitMs = 5000) =>
  (await askFrom(lab, 'far', [protocol, ownAddress(host, text), 7777], waitMs)).from;

const UID = 'pod';
/** The terms of a selected pod that is not the host far. */
const ELSEWHERE = { addresses: ['10.244.9.9'] };
const sources = () => Promise.all(VIPS.map((vip) => seenBy('n2', vip)));
const [FROM_VIPS, FROM_POD] = [VIPS.map(({ text }) => text), Object.values(FAR)];

async function expectSilence() {
  const tries = VIPS.flatMap((vip) => ['tcp', 'udp'].map((protocol) => succeeds(seenBy('n2', vip, protocol, 700))));
  expect(await Promise.all(tries)).to.not.include(true);
}

async function startEgress(timings) {
  const results = mkdtempSync(join(lab.folder, 'cni-'));
  const { dataplane, link, stop } = await startDataplane('here', timings, results);
  afterwards(stop);
  for (const { text } of VIPS) await lab.ip('client', `address replace ${text} dev eth0 preferred_lft 0`);

  /** `egress` has the selected pod's terms, and what is `inside`. */
  async function show(egress, { own = FIRST_PORT, secondLinks, others = [], deleted } = {}) {
    const { inside = [], sockets, admits, ...terms } = egress ?? {};
    const from = VIPS.map(({ text }) => ({ address: text, sockets, admits }));
    const selected = [{ uid: UID, addresses: FROM_POD, from, ...terms }];
    const slicesOf = ({ text }) => ({
      own: own ?? undefined,
      others: [{ via: parseAddress(ownAddress('n1', text)), firstPort: 1024 }],
      inside,
    });
    const changes = {
      claims: new Map(),
      egress: { pods: egress ? { selected, others } : deleted && { selected: [], others, deleted } },
      vips: new Map(
        VIPS.map((address) => [
          address.text,
          egress && { address, link: link.index, isGuarded: true, slices: slicesOf(address) },
        ]),
      ),
      host: { addresses: [], links: [link], sharedLinks: [link.index], peerMacs: [], resets: true, secondLinks },
    };
    const { failure } = await dataplane.apply(changes, async () => {});
    expect([failure, dataplane.report().hazards.refusedListeners]).to.deep.equal([undefined, []]);
  }

  /** Writes what a container runtime would for a pod with the addresses of far. Returns a function that deletes it. */
  function record(uid, interfaces, writtenAt = new Date()) {
    const ips = FROM_POD.map((address) => ({ address: `${address}/24`, interface: interfaces[1] && 1 }));
    const cached = { ifName: 'eth0', cniArgs: [['K8S_POD_UID', uid]], result: { interfaces, ips } };
    writeFileSync(join(results, uid), JSON.stringify(cached));
    utimesSync(join(results, uid), writtenAt, writtenAt);
    return () => rmSync(join(results, uid));
  }

  /** Applies a change that is large enough to keep a busy node from its other work. */
  function changeMuch() {
    const listeners = [{ name: 'many', protocol: 'UDP', port: 20_000, count: 200 }];
    const claims = new Map([['large', forwardingOf('large', statusOf(0, [], { listeners }), 'here')]]);
    return dataplane.apply({ claims, vips: new Map() }, async () => {});
  }
  return { dataplane, link, show, record, changeMuch };
}

const withMac = (mac) => [{ name: 'wan' }, { name: 'eth0', mac, sandbox: '/run/netns/far' }];

/** Counts the packets that reach n2 from the pod's own addresses. */
async function countLeaks() {
  const rules = `ip saddr ${FAR.IPv4} counter name leaks; ip6 saddr ${FAR.IPv6} counter name leaks`;
  await lab.on('n2', [
    'nft',
    `table inet watch { counter leaks {}; chain in { type filter hook prerouting priority -400; ${rules}; }; }`,
  ]);
  afterwards(() => lab.on('n2', ['nft', 'delete table inet watch']));
  return async () => Number(/packets (\d+)/.exec(await lab.on('n2', ['nft', 'list counter inet watch leaks']))[1]);
}

/** Runs a script on the pod until the test ends, and returns a function that gives its output. */
function inPod(script) {
  const name = `pod-${process.hrtime.bigint()}`;
  const pid = lab.start(name, 'far', ['node', '--eval', `${script}; setTimeout(process.exit, 120_000)`]);
  afterwards(() => process.kill(pid));
  return () => lab.logOf(name).trim().split('\n');
}

/** A script that keeps sending datagrams from one port, and prints where the server sees each come from. */
const sender = (port) => `const socket = require('dgram').createSocket('udp4').bind(${port});
  socket.on('message', (reply) => console.log(JSON.parse(reply).from));
  setInterval(() => socket.send('hello', 7777, '${ipv4Of('n2')}'), 5)`;

/** A script that sends one packet of a protocol with no ports. */
const SEND_GRE = `const libc = require('koffi').load('libc.so.6');
  const socket = libc.func('int socket(int, int, int)')(2, 3, 47);
  const to = Buffer.concat([Buffer.of(2, 0, 0, 0, ${ipv4Of('n2').split('.').join()})], 16);
  libc.func('long sendto(int, void *, long, int, void *, int)')(socket, Buffer.from('0000080000000000', 'hex'), 8, 0, to, 16)`;

describe('the rules for egress', () => {
  const servers = [];
  useHost();
  before(async () => {
    for (const host of ['n2', 'n3']) {
      servers.push(lab.start(`egress-${host}`, host, echoCommand('serve')));
      await until('an echo server', () => askFrom(lab, 'far', ['udp', ipv4Of(host), 7779], 300));
    }
  });
  after(() => servers.forEach((pid) => process.kill(pid)));

  it('act on the chosen destinations alone, and hold a connection back until the node has ports', async () => {
    const { show } = await startEgress();
    const [n2, n3] = ['n2', 'n3'].map((host) => VIPS.map(({ text }) => ownAddress(host, text)));
    for (const egress of [{ inside: n3 }, { to: n2 }]) {
      await show(egress);
      for (const vip of VIPS) {
        const seen = await Promise.all([seenBy('n2', vip), seenBy('n2', vip, 'udp'), seenBy('n3', vip)]);
        expect(seen).to.deep.equal([vip.text, vip.text, FAR[vip.family]]);
      }
    }
    await show({}, { own: null });
    expect(await succeeds(seenBy('n2', VIPS[0], 'tcp', 700))).to.equal(false);
  });

  it('leave alone a pod that lies behind another node', async () => {
    const { show } = await startEgress();
    await lab.ip('n2', 'address add 10.244.2.9 dev lo');
    afterwards(() => lab.ip('n2', 'address delete 10.244.2.9/32 dev lo'));
    await show({ inside: [ipv4Of('n2')] });
    expect((await askFrom(lab, 'far', ['tcp', '10.244.2.9', 7777])).from).to.equal(FAR.IPv4);
  });

  it('change the source of a UDP flow that is under way, both ways', async () => {
    const { show } = await startEgress();
    await show(undefined);
    const output = inPod(sender(0));
    for (const [egress, source] of [
      [undefined, FAR.IPv4],
      [{}, VIPS[0].text],
      [undefined, FAR.IPv4],
    ]) {
      await show(egress);
      await until(`replies to ${source}`, () => output().at(-1) === source, 20_000);
    }
  });

  it('count and name a destination that has all source ports, and still serve another', async () => {
    const { dataplane, show } = await startEgress();
    await show({});
    inPod(
      `for (let count = 0; count < 1100; count++) require('net').connect(7782, '${ipv4Of('n2')}').on('error', () => {})`,
    );
    const exhausted = await until('the report', () => dataplane.report().exhausted, 60_000);
    expect(exhausted).to.deep.equal([{ address: VIPS[0].text, destination: `${ipv4Of('n2')}:7782/TCP` }]);
    expect((await register.getSingleMetric('berth_egress_drops_total').get()).values[0].value).to.be.at.least(
      1100 - 1024,
    );
    expect(await seenBy('n2', VIPS[0])).to.equal(VIPS[0].text);
    const flows = await run(['conntrack', '-L', '-p', 'tcp', '--dport', '7782']);
    const ports = [...flows.matchAll(/sport=7782 dport=(\d+)/g)].map(([, port]) => Number(port));
    expect(Math.min(...ports)).to.be.at.least(FIRST_PORT);
    expect(Math.max(...ports)).to.be.below(FIRST_PORT + 1024);
  });

  it('drop new connections once no agent renews them, and hold no other pod back', async () => {
    const { show } = await startEgress({ ...DEFAULT_TIMINGS, lifetimeSeconds: 1 });
    const expiry = () =>
      until('the guard to expire', async () => !(await nft('list set ip6 berth egress_protocols')).includes('tcp'));
    await show({});
    await expiry();
    await expectSilence();
    await show({ addresses: [] });
    await expiry();
    expect(await sources()).to.deep.equal(FROM_POD);
  });

  for (const [kind, own, foreign] of [
    ['MAC', async () => withMac(await macOf(lab, 'far')), withMac('02:00:00:00:00:99')],
    ['link', () => [{ name: 'wan' }], [{ name: 'cali0123456789a' }]],
  ])
    it(`know a pod by its ${kind}, and leave a later one with the same address alone`, async () => {
      const { show, record } = await startEgress();
      const remove = record(UID, await own());
      await show({ addresses: [] });
      expect(await sources()).to.deep.equal(FROM_VIPS);
      remove();
      await show({});
      record(UID, foreign);
      await show({});
      expect(await sources()).to.deep.equal(FROM_POD);
    });

  it('keep a later pod out of the flows that a selected one has left behind', async () => {
    const { show, record } = await startEgress();
    const mac = await macOf(lab, 'far');
    record(UID, withMac(mac));
    await show({});
    const output = inPod(sender(5060));
    await until('replies to the VIP', () => output().at(-1).startsWith(VIPS[0].text), 20_000);
    await lab.ip('far', 'link set eth0 address 02:00:00:00:00:99');
    afterwards(() =>
      lab.ip('far', `link set eth0 address ${mac}`).then(() => lab.ip('client', 'neighbour flush dev wan')),
    );
    await lab.ip('client', 'neighbour flush dev wan');
    expect(await sources()).to.deep.equal(FROM_POD);
    const replies = output().length;
    record('later', withMac('02:00:00:00:00:99'));
    // The agent asks for another pass once the old flows are deleted.
    const isAnswered = async () => (await show({}), output().at(-1).startsWith(FAR.IPv4));
    await until('replies to the later pod', isAnswered, 20_000);
    expect(output().slice(replies).join()).to.not.contain(VIPS[0].text);
  });

  it('hold an unknown address back only while a selected pod has none', async () => {
    const { show, record } = await startEgress();
    await show({ addresses: [] });
    await expectSilence();
    await show({ addresses: [] }, { others: [{ uid: 'other', addresses: FROM_POD }] });
    expect(await sources(), 'by the API server').to.deep.equal(FROM_POD);
    const remove = record('other', withMac(await macOf(lab, 'far')));
    await show({ addresses: [] });
    expect(await sources(), 'by the runtime').to.deep.equal(FROM_POD);
    remove();
    await show({ addresses: ['10.244.9.9'] });
    expect(await sources(), 'as none waits').to.deep.equal(FROM_POD);
  });

  it('hold an unknown address back from before a large change until the agent has caught up', async () => {
    const { show, changeMuch } = await startEgress();
    await show(ELSEWHERE);
    await changeMuch();
    await expectSilence();
    await show(ELSEWHERE);
    await expectSilence();
    await until('the hold to end', () => show(ELSEWHERE).then(() => seenBy('n2', VIPS[0], 'tcp', 300)));
    expect(await sources()).to.deep.equal(FROM_POD);
  });

  it('hold back, in a large change, a new sandbox whose pod the agent has not heard of, and no other', async () => {
    const { show, record, changeMuch } = await startEgress();
    const interfaces = withMac(await macOf(lab, 'far'));
    const remove = record('new', interfaces);
    await show(ELSEWHERE);
    await changeMuch();
    await expectSilence();
    await show(ELSEWHERE, { others: [{ uid: 'new', addresses: [] }] });
    await changeMuch();
    expect(await sources(), 'a pod that nothing selects').to.deep.equal(FROM_POD);
    remove();
    record('static', interfaces, new Date(Date.now() - 120_000));
    await show(ELSEWHERE);
    await changeMuch();
    expect(await sources(), 'an old sandbox with no pod').to.deep.equal(FROM_POD);
  });

  it('stay with a pod that is deleted by force, until its sandbox has gone', async () => {
    const { show, record } = await startEgress();
    const remove = record(UID, withMac(await macOf(lab, 'far')));
    await show({});
    await show(undefined);
    expect(await sources(), 'one that is no longer selected').to.deep.equal(FROM_POD);
    await show({});
    await show(undefined, { deleted: [UID] });
    await show(undefined);
    await expectSilence();
    remove();
    await show(undefined);
    expect(await sources()).to.deep.equal(FROM_POD);
  });

  it('let nothing out that the kernel would not translate', async () => {
    const [{ show }, leaks] = [await startEgress(), await countLeaks()];
    // A rule of the pod's own turns its SYNs into resets of no connection.
    await lab.on('far', [
      'nft',
      'table inet odd { chain out { type filter hook postrouting priority 0; tcp dport 7777 @th,104,8 set 4; }; }',
    ]);
    afterwards(() => lab.on('far', ['nft', 'delete table inet odd']));
    const sendOddPackets = () =>
      Promise.all([
        ...VIPS.map((vip) => succeeds(seenBy('n2', vip, 'tcp', 700))),
        lab.on('far', ['node', '--eval', SEND_GRE]),
      ]);
    await show({});
    await sendOddPackets();
    expect(await leaks()).to.equal(0);
    await show(undefined);
    await sendOddPackets();
    expect(await leaks()).to.be.at.least(3);
  });

  it('refuse a connection in a family that the claim has no address of, unless it is to no chosen destination', async () => {
    const { show } = await startEgress();
    const terms = { families: ['IPv4'], from: [{ address: VIPS[0].text }] };
    await show(terms);
    expect(await seenBy('n2', VIPS[1]).catch(({ message }) => message)).to.contain('ECONNREFUSED');
    await show({ ...terms, to: ['0.0.0.0/0'] });
    expect(await sources()).to.deep.equal([VIPS[0].text, FAR.IPv6]);
  });

  it("send from a listener's port where its answers are admitted, and move a flow that is under way", async () => {
    const { show } = await startEgress();
    const sockets = [{ protocol: 'UDP', port: 5060, targetPort: 15_060 }];
    await show({});
    inPod(sender(15_060));
    const portInUse = async () =>
      Number(/sport=7777 dport=(\d+)/.exec(await run(['conntrack', '-L', '-p', 'udp', '--sport', '15060']))?.[1]);
    for (const [terms, least, most] of [
      [{}, FIRST_PORT, FIRST_PORT + 1023],
      [{ sockets }, 5060, 5060],
      [{ sockets, admits: ['203.0.113.0/24'] }, FIRST_PORT, FIRST_PORT + 1023],
      [{ sockets, admits: ['192.0.2.0/24'] }, 5060, 5060],
    ]) {
      await show(terms);
      await until(`a port from ${least}`, async () => expect(await portInUse()).to.be.within(least, most), 20_000);
    }
  });

  it('can be listed and loaded again by each nft, with those for a second link, whose routes go with it', async () => {
    const { link, show, record } = await startEgress();
    const remove = record(UID, withMac(await macOf(lab, 'far')));
    const secondLinks = [
      ['IPv4', '192.0.2.0/24'],
      ['IPv6', '2001:db8::/64'],
    ].map(([family, subnet], index) => ({
      ...link,
      family,
      number: 3,
      subnets: [parseRange(subnet)],
      learns: true,
      heard: [{ router: parseAddress(ownAddress('cp', VIPS[index].text)), at: 1 }],
    }));
    const sockets = [{ protocol: 'UDP', port: 5060, targetPort: 5060 }];
    await show({ to: ['198.18.0.0/15', '2001:db8:9::/48'], sockets, admits: ['198.18.0.0/16'] }, { secondLinks });
    for (const version of NFT_VERSIONS) {
      const text = await run(nftCommand(version, 'list', 'ruleset'));
      expect(text).to.contain(`snat to ${VIPS[0].text}:59392-60415`).and.contain('update @last_hops');
      writeFileSync(`${nftRoot(version)}/${lab.name}.nft`, `flush ruleset\n${text}\n`);
      await run(nftCommand(version, '--check', '--file', `/${lab.name}.nft`));
    }
    const routing = async () => {
      const lists = ['-4', '-6'].flatMap((family) => [
        run(['ip', family, 'rule']),
        run(['ip', family, 'route', 'show', 'table', 'all']),
      ]);
      return (await Promise.all(lists))
        .join('\n')
        .split('\n')
        .filter((line) => line.includes('9642'));
    };
    await until('two rules and a route for each family', async () => expect(await routing()).to.have.length(6), 10_000);
    remove();
    await show(undefined);
    await until('them to go', async () => expect(await routing()).to.deep.equal([]), 10_000);
  });
});
