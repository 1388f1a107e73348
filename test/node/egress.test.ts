// This host is the node. The host far, behind it, stands for a pod, and cp for a server outside.
import { writeFileSync } from 'node:fs';
import { expect } from 'chai';
import { register } from 'prom-client';
import { forwardingOf } from '../../operator/agent/dataplane/listeners.ts';
import { parseAddress, parseRange } from '../../operator/api/values/address.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { afterwards } from '../lab/afterwards.ts';
import { askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { FAR, ipv4Of, ownAddress } from '../lab/cluster/network.ts';
import { NFT_VERSIONS, nftCommand, nftRoot } from '../lab/install/nft.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { lab, nft, startDataplane, useHost, VIPS } from './fixture.ts';

const FIRST_PORT = 59_392;
const seenBy = async (host, { text }, protocol = 'tcp', waitMs = 5000) =>
  (await askFrom(lab, 'far', [protocol, ownAddress(host, text), 7777], waitMs)).from;

async function startEgress(timings) {
  const { dataplane, link, stop } = await startDataplane('here', timings);
  afterwards(stop);
  for (const { text } of VIPS) await lab.ip('client', `address replace ${text} dev eth0 preferred_lft 0`);

  async function show(egress, { own = FIRST_PORT, secondLinks } = {}) {
    const nodes = [{ name: 'here', pods: Object.values(FAR) }];
    const status = {
      addresses: VIPS.map(({ text }) => ({ address: text })),
      egress: egress && { inside: [], nodes, ...egress },
    };
    const slicesOf = ({ text }) => ({
      own: own ?? undefined,
      others: [{ via: parseAddress(ownAddress('n1', text)), firstPort: 1024 }],
    });
    const changes = {
      claims: new Map([['web', forwardingOf('web', status, 'here')]]),
      vips: new Map(
        VIPS.map((address) => [
          address.text,
          { address, link: link.index, isGuarded: true, slices: slicesOf(address) },
        ]),
      ),
      host: { addresses: [], links: [link], sharedLinks: [link.index], peerMacs: [], resets: true, secondLinks },
    };
    const { failure } = await dataplane.apply(changes, async () => {});
    expect([failure, dataplane.report().hazards.refusedListeners]).to.deep.equal([undefined, []]);
  }
  return { dataplane, link, show };
}

/** Runs a script on the pod until the test ends, and returns a function that gives its output. */
function inPod(script) {
  const name = `pod-${process.hrtime.bigint()}`;
  const pid = lab.start(name, 'far', ['node', '--eval', `${script}; setTimeout(process.exit, 120_000)`]);
  afterwards(() => process.kill(pid));
  return () => lab.logOf(name).trim().split('\n');
}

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
    const output =
      inPod(`const socket = require('dgram').createSocket('udp4').on('message', (reply) => console.log(JSON.parse(reply).from));
      setInterval(() => socket.send('hello', 7777, '${ipv4Of('n2')}'), 50)`);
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

  it('end with the guard when no agent renews them', async () => {
    const { show } = await startEgress({ ...DEFAULT_TIMINGS, lifetimeSeconds: 1 });
    await show({});
    await until('the guard to expire', async () => !(await nft('list set ip berth vips')).includes(VIPS[0].text));
    await until("the pod's own address", async () => (await seenBy('n2', VIPS[0])) === FAR.IPv4, 10_000);
  });

  it('can be listed and loaded again by each nft, with those for a second link, whose routes go with it', async () => {
    const { link, show } = await startEgress();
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
    await show({ to: ['198.18.0.0/15', '2001:db8:9::/48'] }, { secondLinks });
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
    await show(undefined);
    await until('them to go', async () => expect(await routing()).to.deep.equal([]), 10_000);
  });
});
