// Deny lists and limits in the kernel. This host is the node, and n1 has the backend.
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import fc from 'fast-check';
import { register } from 'prom-client';
import { MOST_CLIENTS } from '../../operator/agent/dataplane/firewall/limit-rules.ts';
import { forwardingOf } from '../../operator/agent/dataplane/listeners.ts';
import { addressOf, contains, hostLength, parseAddress, parseRange } from '../../operator/api/values/address.ts';
import { afterwards } from '../lab/afterwards.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { addClients, clientAt, openFrom } from '../lab/clients/sources.ts';
import { askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { ipv4Of, ipv6Of } from '../lab/cluster/network.ts';
import { NFT_VERSIONS, nftCommand, nftRoot } from '../lab/install/nft.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { lab, nft, startDataplane, statusOf, useHost, VIPS } from './fixture.ts';

const BACKENDS = [ipv4Of('n1'), ipv6Of('n1')].map((address) => ({ address }));
const page = (ranges, pool = 'lan') => ({ pool, configMap: 'feed', ranges });

async function startNode(settings) {
  const { dataplane, link, stop } = await startDataplane('here');
  afterwards(stop);
  await addClients(lab);
  for (const { text } of VIPS) await lab.ip('client', `address replace ${text} dev eth0 preferred_lft 0`);
  const apply = async (changes) => {
    const { failure } = await dataplane.apply({ claims: new Map(), vips: new Map(), ...changes }, async () => {});
    expect([failure, dataplane.report().hazards.refusedListeners]).to.deep.equal([undefined, []]);
  };
  await apply({
    claims: new Map([['web', forwardingOf('default/web', statusOf(80, BACKENDS, settings), 'here')]]),
    vips: new Map(VIPS.map((address) => [address.text, { address, pool: 'lan', link: link.index, isGuarded: true }])),
    host: { addresses: [], links: [link], sharedLinks: [link.index], peerMacs: [], resets: true },
  });
  return { dataplane, deny: (pages = {}) => apply({ denied: new Map(Object.entries(pages)) }) };
}

const hosts = (first) =>
  Array.from({ length: 1000 }, (_, index) => addressOf('IPv4', BigInt(0x0b000000 + 2 * (first + index))).text);
const udpTo = ({ text }) => ({ vip: text, port: 80, protocol: 'udp' });

describe("a node's rules for clients", () => {
  useHost();
  let server;
  after(() => process.kill(server));
  before(async () => {
    server = lab.start('echo-for-clients', 'n1', echoCommand('serve'));
    await until('an echo server', () => askFrom(lab, 'n2', ['udp', ipv4Of('n1'), 7779], 300));
  });

  it("drop exactly the clients that the address's pool denies, whatever the prefixes' lengths, and name the entry", async () => {
    const { dataplane, deny } = await startNode();
    const numbers = [1, 2, 3, 64, 127, 128, 200];
    const prefixIn = (vip) =>
      fc
        .tuple(
          fc.constantFrom(...numbers),
          fc.integer({ min: vip.family === 'IPv4' ? 24 : 40, max: hostLength(vip.family) }),
        )
        .map(([number, length]) => `${clientAt(number, vip.text)}/${length}`);
    const prefixes = fc.array(
      fc.oneof(...VIPS.map(prefixIn), fc.constantFrom('198.0.0.0/12', '196.0.0.0/7', '2001:db8::/33')),
      { maxLength: 5 },
    );
    const check = async (first, second, ofOther) => {
      await deny({ first: page(first), second: page(second), other: page(ofOther, 'other') });
      for (const vip of VIPS) {
        const clients = numbers.map((number) => parseAddress(clientAt(number, vip.text)));
        const covering = clients.map((client) =>
          [...first, ...second].filter((text) => contains(parseRange(text), client)),
        );
        const served = await Promise.all(
          clients.map(
            async ({ text }, index) => (await openFrom([text], udpTo(vip), covering[index][0] ? 60 : 5000)).length,
          ),
        );
        expect(served).to.deep.equal(covering.map((entries) => Number(!entries[0])));
        for (const [index, client] of clients.entries())
          expect(dataplane.inspector.denyLists.denialOf(vip, client)?.range).to.be.oneOf(
            covering[index][0] ? covering[index] : [undefined],
          );
      }
    };
    await fc.assert(fc.asyncProperty(prefixes, prefixes, prefixes, check), { numRuns: 25 });
    await check(['0.0.0.0/0', '::/0'], [], []);
    await deny({ first: undefined, second: undefined, other: undefined });
    expect(await nft('list', 'set', 'ip', 'berth', 'denied_prefixes')).not.to.contain('elements');
  });

  it('drop the pings of a denied client too', async () => {
    const { deny } = await startNode({ deniedRanges: [ipv4Of('n2'), ipv6Of('n2')] });
    await deny({ first: page([ipv4Of('n3'), ipv6Of('n3')]) });
    for (const { text } of VIPS) {
      const pings = (host) => succeeds(lab.on(host, ['busybox', 'ping', '-c1', `-W${host === 'cp' ? 5 : 1}`, text]));
      expect(await Promise.all(['cp', 'n2', 'n3'].map(pings))).to.deep.equal([true, false, false]);
    }
  });

  it('write a long list in short transactions, and a later denial ahead of it', async () => {
    const { deny } = await startNode();
    const written = async () => (await nft('list', 'set', 'ip', 'berth', 'denied_prefixes')).match(/\d\.\d+\.\d+\./g);
    await deny({ first: page(hosts(0)), second: page(hosts(1000)), third: page(hosts(2000)) });
    expect(await written()).to.have.length(1000);
    await deny({ fourth: page(['12.0.0.1']) });
    expect(await written())
      .to.have.length(2000)
      .and.include('2.0.0.');
    await deny({ first: undefined });
    for (let pass = 0; pass < 2; pass++) await deny();
    expect(await written()).to.have.length(2001);
  });

  it('take one more entry of a long list as one element', async () => {
    const { deny } = await startNode();
    await deny({ first: page(hosts(0)) });
    await deny({ second: page(hosts(1000).slice(1)) });
    const monitor = spawn('stdbuf', ['-oL', 'nft', 'monitor']);
    afterwards(() => monitor.kill());
    let heard = '';
    monitor.stdout.on('data', (text) => (heard += text));
    await until(
      'the monitor',
      async () => (await nft('add table ip probe; delete table ip probe'), heard.includes('probe')),
    );
    await deny({ second: page(hosts(1000)) });
    await until('the change', () => heard.includes('denied_prefixes'));
    await sleep(200);
    expect(heard.split('\n').filter((line) => line.includes(' berth '))).to.have.length(1);
  });

  it('go on serving and limiting known clients while forged sources fill their tables, and count that', async () => {
    // The node has too few source ports to translate all of the flows to one port of the backend.
    const listeners = [0, 1].map((index) => ({
      name: `${index}`,
      protocol: 'UDP',
      port: 80 + index,
      targetPort: 7777 + index,
    }));
    await startNode({ connectionLimit: 3, listeners });
    const [to, thrice] = [udpTo(VIPS[0]), (number) => Array.from({ length: 3 }, () => clientAt(number, '.'))];
    const known = await openFrom(thrice(1).slice(1), to, 5000);
    await lab.ip('far', 'route add local 198.18.0.0/15 dev lo');
    afterwards(() => lab.ip('far', 'route delete local 198.18.0.0/15 dev lo'));
    const overflows = async () => sumOf(samplesIn(await register.metrics()), 'berth_limit_overflows_total', {});
    const sender = `(async () => {
      for (let number = 256; number < ${256 + MOST_CLIENTS + 100}; number++) {
        const socket = require('node:dgram').createSocket('udp4').bind(1024, [198, 18 + (number >> 16), (number >> 8) & 255, number & 255].join('.'));
        await new Promise((done) => socket.send('x', 80 + (number % 2), '${to.vip}', done));
        socket.close();
      }
    })();`;
    await lab.on('n1', [
      'nft',
      'table ip sink { chain in { type filter hook prerouting priority -400; udp length 9 drop; }; }',
    ]);
    afterwards(() => lab.on('n1', ['nft', 'delete table ip sink']));
    await lab.on('far', ['node', '--eval', sender]);
    expect(await overflows()).to.be.within(1, 102);
    for (const flow of known) await flow.ask();
    expect(await openFrom(thrice(1), { ...to, port: 81 })).to.have.length(1);
    expect(await openFrom(thrice(2), to, 5000)).to.have.length(3);
  });

  for (const version of NFT_VERSIONS)
    it(`can be listed by nft ${version}, in a form that it can load again`, async () => {
      const { deny } = await startNode({ connectionLimit: 1, connectionRate: 3 });
      await deny({ first: page(['11.0.0.1', '11.1.0.0/23', '11.2.0.0/24', '2001:db8:a::/48', '2001:db8:b::/47']) });
      for (const vip of VIPS)
        await openFrom(
          [1, 1, 1, 1].map((number) => clientAt(number, vip.text)),
          udpTo(vip),
          100,
        );
      const text = await run(nftCommand(version, 'list', 'ruleset'));
      for (const part of ['11.1.0.0', 'ct count over 1', 'limit rate over 3/second']) expect(text).to.contain(part);
      JSON.parse(await run(nftCommand(version, '--json', 'list', 'ruleset')));
      writeFileSync(`${nftRoot(version)}/${lab.name}.nft`, `flush ruleset\n${text}\n`);
      await run(nftCommand(version, '--check', '--file', `/${lab.name}.nft`));
    });
});
