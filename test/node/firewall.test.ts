import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { probeKernel } from '../../operator/agent/dataplane/firewall/kernel-gaps.ts';
import { NETLINK_NETFILTER } from '../../operator/agent/linux/netlink.ts';
import { NetlinkSocket } from '../../operator/agent/linux/netlink-socket.ts';
import { ingressSchema, senderSchema } from '../../operator/agent/dataplane/firewall/handover/ingress-table.ts';
import { arpSchema, ipSchema } from '../../operator/agent/dataplane/firewall/ruleset.ts';
import { element } from '../../operator/agent/dataplane/firewall/table-sets.ts';
import { addressOf, parseAddress } from '../../operator/api/values/address.ts';
import { LIMITS } from '../../operator/api/limits.ts';
import { planTable } from '../../operator/core/forwarding/slot-table.ts';
import { afterwards } from '../lab/afterwards.ts';
import { addressesOn, ipv4Of, ipv6Of, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';
import { NFT_VERSIONS, nftCommand, nftRoot } from '../lab/install/nft.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { ask, askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { lab, linkNamed, nft, startHost, statusOf, useHost, VIPS } from './fixture.ts';
import { flood } from './flood.ts';

const on = (host, more) => [ipv4Of(host), ipv6Of(host)].map((address) => ({ address, ...more?.(address) }));
const TABLE = planTable(
  ['n1', 'n2', 'cp', 'here'].map((name) => ({ name, weight: 1, pods: [name] })),
  { inherits: true },
);
const EVERY_KIND = [
  statusOf(80, on('n1'), { sourceRanges: ['192.0.2.12/31', '224.0.0.0/3', '2001:db8::12/127'] }),
  statusOf(81, [...on('n1'), ...on('cp')]),
  statusOf(
    82,
    on('n1', (via) => ({ via })),
    { forwarding: { mode: 'Direct' } },
  ),
  statusOf(
    83,
    on('n3', () => ({ node: 'here' })),
    { sourceRanges: [] },
  ),
  statusOf(86, on('n1'), { deniedRanges: ['192.0.2.13', '2001:db8::13'], connectionLimit: 9, connectionRate: 99 }),
  statusOf(89, [], {
    isService: true,
    routes: [
      {
        listeners: ['main'],
        refusedShare: 0.1,
        backends: [...on('n1', () => ({ weight: 1 })), ...on('cp', () => ({ weight: 3 }))],
      },
    ],
  }),
  statusOf(87, [], { isService: true }),
  statusOf(
    88,
    on('n3', () => ({ node: 'here' })),
    { isService: true },
  ),
  ...[false, true].map((affinity) =>
    statusOf(
      90 + Number(affinity),
      Object.entries({ n1: 'n1', n2: 'n2', cp: 'cp', n3: 'here' }).flatMap(([host, node]) =>
        on(host, (via) => ({ via, node })),
      ),
      {
        forwarding: { mode: 'Direct', seed: 7, affinity, byClient: !affinity },
        table: TABLE,
        sourceRanges: ['192.0.2.0/24', '2001:db8::/64'],
      },
    ),
  ),
];
const REDIRECTS = VIPS.map((vip) => ({ vip, port: 84, to: 61_000 }));

/**
 * The ruleset, without what changes by itself, and with each line's items in order. The sets that packets fill count
 * as empty, as an earlier test's clients may still be retransmitting.
 */
const listing = async () =>
  (await nft('--stateless', 'list', 'ruleset'))
    .split(/\n(?=\t(?:set|map|chain) |table )/)
    .map((part) => (part.includes('flags dynamic') ? part.replace(/elements = \{[^}]*\}/, '') : part))
    .map((part) =>
      part
        .split(/[\s,]+/)
        .sort()
        .join(' '),
    )
    .sort();

async function serveEveryKind(options) {
  const host = await startHost(options);
  await host.serve(EVERY_KIND, { redirects: REDIRECTS });
  expect([host.firewall.failure, ...(await Promise.all(VIPS.map(host.hold)))]).to.deep.equal([
    undefined,
    undefined,
    undefined,
  ]);
  return host;
}

/** As a kernel without the module would see them. */
const without = (name, rules) =>
  rules.map((rule) => rule.map((each) => (each.name === name ? { ...each, name: 'absent' } : each)));

describe("the agent's nftables", () => {
  useHost();
  before(async () => {
    for (const host of ['n1', 'cp']) lab.start(`echo-${host}`, host, echoCommand('serve'));
    for (const host of ['n1', 'cp'])
      await until('an echo server', () => askFrom(lab, 'n2', ['udp', ipv4Of(host), 7779], 300));
  });

  it('forward and filter real packets', async () => {
    await serveEveryKind();
    const answers = (host, vip, port) =>
      succeeds(askFrom(lab, host, ['tcp', vip.text, port], host === 'cp' || port === 83 ? 500 : 5000));
    for (const vip of VIPS) {
      const asked = [
        ['n2', 80],
        ['n3', 80],
        ['cp', 80],
        ['n2', 81],
        ['n2', 83],
      ];
      expect(await Promise.all(asked.map(([host, port]) => answers(host, vip, port))), vip.text).to.deep.equal([
        true,
        true,
        false,
        true,
        false,
      ]);
    }
  });

  for (const version of NFT_VERSIONS) {
    it(`can be listed by nft ${version}, in a form that it can load again`, async () => {
      await serveEveryKind();
      expect(await run(nftCommand(version, '--version'))).to.contain(`v${version} `);
      const text = await run(nftCommand(version, 'list', 'ruleset'));
      for (const line of [
        'ip saddr { 192.0.2.12/31, 224.0.0.0/3 } return',
        'th dport . jhash ip6 saddr . th sport mod 2 seed 0x1 map @choices',
        '2001:db8::100 . udp . 81 . 1 : 2001:db8::10 . 7777',
        'fwd ip6 to 2001:db8::11 device "eth0"',
        'dup to 192.0.2.11 drop',
        'elements = { "eth0" }',
        'arp daddr ip @vips arp daddr ip . iif != @places drop',
      ])
        expect(text).to.contain(line);
      expect(JSON.parse(await run(nftCommand(version, '--json', 'list', 'ruleset'))).nftables).to.have.length.above(
        100,
      );
      writeFileSync(`${nftRoot(version)}/${lab.name}.nft`, `flush ruleset\n${text}\n`);
      await run(nftCommand(version, '--check', '--file', `/${lab.name}.nft`));
    });
  }

  it('work beside a set that nft 1.1.3 has written', async () => {
    await run(nftCommand('1.1.3', 'add table inet other; add set inet other some { type ipv4_addr; }'));
    const { firewall } = await serveEveryKind();
    expect(await firewall.closedChains()).to.deep.equal([]);
    expect((await askFrom(lab, 'n2', ['tcp', VIPS[0].text, 80])).text).to.equal('hello');
  });

  it("keep an undeclared port closed to the node's own untracked packets", async () => {
    await serveEveryKind();
    const server = createServer((socket) => socket.on('error', () => undefined).end('{}\n')).listen(8099);
    afterwards(() => server.close());
    await nft(
      'add table ip other; add chain ip other out { type filter hook output priority -400; }; add rule ip other out notrack',
    );
    expect(await succeeds(ask('tcp', '127.0.0.1', 8099, 'hello', 2000))).to.equal(true);
    expect(await succeeds(ask('tcp', VIPS[0].text, 8099, 'hello', 500))).to.equal(false);
  });

  const DAMAGE = [
    'flush set ip berth vips',
    'flush map ip berth sources',
    'flush set ip6 berth listeners',
    'add element ip berth listeners { 192.0.2.100 . tcp . 22 }',
    'delete element ip berth targets { 192.0.2.100 . tcp . 80 }; add element ip berth targets { 192.0.2.100 . tcp . 80 : 192.0.2.9 . 1 }',
    'flush chain ip berth closed; add rule ip berth closed accept',
    'insert rule ip6 berth guard accept',
    'add chain ip berth guard_in { policy drop; }',
    'flush chain ip berth count_in; delete chain ip berth count_in; add chain ip berth count_in { type filter hook input priority 7; }',
    'add table ip berth { flags dormant; }',
    'delete table arp berth',
    'flush map inet berth routes4',
    'delete table netdev berth',
    'flush ruleset',
  ];
  for (const [how, notice] of Object.entries({
    'the kernel tells of it': (firewall) => firewall.checkNotifications(),
    'only the audit finds it': (firewall) => firewall.audit(),
  })) {
    it(`are restored after any kind of damage, when ${how}`, async () => {
      const { firewall, events } = await serveEveryKind();
      await firewall.updateGuard(0);
      const intact = await listing();
      await nft('add table ip other; add chain ip other berth');
      await notice(firewall);
      await nft('delete table ip other');
      expect(events, 'with no damage').to.deep.equal([]);
      for (const damage of DAMAGE) {
        await nft(damage);
        await notice(firewall);
        await until(`the repair of "${damage}"`, async () => expect(await listing()).to.deep.equal(intact), 10_000);
      }
    });
  }

  it('count no packet twice while they are written afresh', async () => {
    const { firewall } = await serveEveryKind();
    const vip = VIPS[0].text;
    const packetsIn = async (object) =>
      [...(await nft(`list ${object}`)).matchAll(/udp (?:\. 81 \. \S+ )?counter packets (\d+)/g)].reduce(
        (sum, [, count]) => sum + Number(count),
        0,
      );
    await nft(`table ip witness {
      chain gate { type filter hook output priority -400; }
      chain after { type filter hook output priority -94; ct original ip daddr ${vip} meta l4proto udp counter; }
    }`);
    afterwards(() => nft('delete table ip witness'));
    await nft('flush set ip berth received');
    await flood([vip], 81);
    for (let count = 0; count < 10; count++) {
      await nft('add chain ip berth intruder');
      await firewall.audit();
      await until('the repair', async () => !(await succeeds(nft('list chain ip berth intruder'))), 10_000);
    }
    await nft(`add rule ip witness gate ip daddr ${vip} drop`);
    const sent = await packetsIn('chain ip witness after');
    expect(await packetsIn('set ip berth received'))
      .to.be.above(0)
      .and.within(sent * 0.99, sent);
  });

  it('close only the listener that the kernel refuses, and keep the last good table meanwhile', async () => {
    const { firewall, rules, expiry, render, commit } = await serveEveryKind();
    const intact = await listing();
    const statuses = [
      ...EVERY_KIND,
      statusOf(
        85,
        ['n1', 'n2', 'n3'].flatMap((host) => on(host)),
      ),
      statusOf(86, on('n1')),
    ];
    render(statuses, { redirects: REDIRECTS });
    const edits = firewall.editsOf('IPv4');
    const spread = edits.chains.get('to_one_of_3');
    edits.chains.set('to_one_of_3', () => without('hash', spread()));
    edits.setElement(...element('IPv4', 'sources', [VIPS[0], 17, 83], { jump: 'nowhere' }));
    // The other table has no fault, so its edits are held back from this commit.
    const others = firewall.editsOf('IPv6').take();
    expect(await commit()).to.equal(false);
    expect([await listing(), expiry.secondsLeft('IPv4') > 30, firewall.gaps]).to.deep.equal([intact, true, {}]);

    firewall.editsOf('IPv6').putBack(others);
    rules.reconsider();
    expect(await commit()).to.equal(true);
    expect([...rules.closed].map((pair) => pair.join(': '))).to.have.members(
      ['udp . 83', 'tcp . 85', 'udp . 85'].map((key) => `192.0.2.100 . ${key}: ENOENT`),
    );
    expect((await askFrom(lab, 'n2', ['tcp', VIPS[0].text, 86])).text).to.equal('hello');
  });

  it('report what a kernel lacks', async () => {
    const schemas = {
      IPv4: ipSchema('IPv4', 'berth', 45),
      IPv6: ipSchema('IPv6', 'berth', 45),
      ARP: arpSchema('berth', 45),
      inet: ingressSchema('berth', 45),
      netdev: senderSchema('berth'),
    };
    const socket = new NetlinkSocket(NETLINK_NETFILTER);
    const probe = (samples) => probeKernel(socket, (table) => schemas[table], samples);
    expect(await probe()).to.deep.equal({});
    const [absent, noFwd] = [() => [{ name: 'absent', attributes: [] }], 'nftables has no fwd (ENOENT)'];
    expect(await probe({ fwd: absent, dup: absent })).to.deep.equal({
      dup: 'nftables has no dup (ENOENT)',
      handover: { IPv4: noFwd, IPv6: noFwd },
    });
    schemas.IPv6.chains.guard.rules = without('fib', schemas.IPv6.chains.guard.rules);
    expect([await probe(), schemas.IPv6.lacksFib]).to.deep.equal([{}, true]);
    schemas.IPv6.chains.guard.rules = without('ct', schemas.IPv6.chains.guard.rules);
    expect(await probe()).to.deep.equal({ guard: { IPv6: 'nftables refuses the rules (ENOENT)' } });
    expect(await nft('list', 'ruleset'), 'what the probes leave').to.equal('');
  });

  it('hand fragments on without dup', async () => {
    const { serve, hold } = await startHost();
    await serve(EVERY_KIND, { hasDup: false });
    await Promise.all(VIPS.map(hold));
    expect(await nft('list', 'ruleset')).not.to.contain('dup to');
    const counters = ['ip frag-off & 0x3fff != 0', 'exthdr frag exists'].map(
      (test) => `oifname "n1-eth0" ${test} counter`,
    );
    await setSwitchRules(lab, ...counters);
    afterwards(() => setSwitchRules(lab));
    // n1 has no rules, and would send the fragments back.
    await lab.ip('n1', ...VIPS.map(({ text }) => `route add blackhole ${text}`));
    afterwards(() => lab.ip('n1', ...VIPS.map(({ text }) => `route delete blackhole ${text}`)));
    for (const { text } of VIPS) await succeeds(askFrom(lab, 'n2', ['udp', text, 82, 'x'.repeat(4000)], 300));
    expect(await switchCounters(lab)).to.deep.equal([3, 3]);
  });

  it("let a bridged machine's packets for another node's VIP pass, and bounce none that are sent to this node", async () => {
    await run(['ip', 'link', 'add', 'vms', 'up', 'type', 'bridge', 'nf_call_iptables', '1']);
    afterwards(() => lab.ip('client', 'link delete to-n1', 'link delete to-n2', 'link delete vms'));
    await lab.ip('client', 'address add 203.0.113.1/24 dev vms');
    for (const [host, address] of Object.entries({ n1: '203.0.113.100', n2: '203.0.113.2' })) {
      await lab.ip('client', `link add to-${host} up master vms type veth peer name eth1 netns ${lab.netns(host)}`);
      await lab.ip(host, `address add ${address}/24 dev eth1`, 'link set eth1 up');
    }
    const { serve } = await startHost();
    const vip = parseAddress('203.0.113.100');
    await serve([], { links: [await linkNamed('vms')], guarded: [vip] });
    await nft(
      'add table ip seen; add chain ip seen forward { type filter hook forward priority -20; }; add rule ip seen forward counter',
    );
    expect((await askFrom(lab, 'n2', ['tcp', vip.text, 7777])).text).to.equal('hello');
    expect(await nft('list table ip seen'), 'br_netfilter').not.to.contain('packets 0 ');
    await lab.ip('n2', `route add ${vip.text} via 203.0.113.1`);
    expect(await succeeds(askFrom(lab, 'n2', ['tcp', vip.text, 7777], 500))).to.equal(false);
  });

  it('take a claim at every limit', async () => {
    const { firewall, serve, events } = await startHost();
    const range = (index) => addressOf('IPv4', 0x0a000000n + BigInt(index * 2)).text;
    const status = statusOf(1, [...on('n1'), ...on('cp')], {
      listeners: Array.from({ length: LIMITS.listeners }, (_, index) => ({
        name: `${index}`,
        protocol: 'TCPUDP',
        port: index + 1,
      })),
      sourceRanges: Array.from({ length: LIMITS.sourceRanges }, (_, index) => range(index)),
    });
    await serve([status], { guarded: VIPS });
    await firewall.audit();
    expect([firewall.failure, events]).to.deep.equal([undefined, []]);
    expect((await nft('list', 'table', 'ip', 'berth')).match(/\b10\.0\./g)).to.have.length(LIMITS.sourceRanges);
  });
});

describe('an address', () => {
  useHost();
  const isOnLink = async ({ text }) => (await addressesOn(lab, 'client')).includes(text);

  it('is not added without a table', async () => {
    const { hold } = await startHost();
    expect([await hold(VIPS[0]), await isOnLink(VIPS[0])]).to.deep.equal(['the guard could not be installed', false]);
  });

  it('is not renewed under a guard that would end first, and is added only after a lapsed guard is back', async () => {
    const { addresses, serve, hold } = await startHost({ lifetimeSeconds: 2, guardSeconds: 6 });
    await serve([], { guarded: VIPS });
    await hold(VIPS[0]);
    const guarded = async () => (await nft('list', 'set', 'ip', 'berth', 'vips')).includes(VIPS[0].text);
    for (let round = 0; round < 100 && (await isOnLink(VIPS[0])); round++, await sleep(200)) await addresses.renew();
    expect([await isOnLink(VIPS[0]), (await addresses.takeMissing()).length]).to.deep.equal([false, 1]);
    await until('the guard to lapse', async () => !(await guarded()), 20_000);
    expect([await hold(VIPS[0]), await guarded()]).to.deep.equal([undefined, true]);
  });

  it('counts as unguarded when its table is gone and cannot be restored', async () => {
    const { firewall, events, hold } = await serveEveryKind();
    // The kernel lets nobody else change a table with this flag, for as long as its maker runs.
    const script = '(echo "delete table ip berth; add table ip berth { flags owner; }"; sleep 120) | nft -i';
    const squatter = lab.start('squatter', 'client', ['sh', '-c', script]);
    afterwards(() => process.kill(-squatter));
    await until('the loss', () => (firewall.checkNotifications(), events.includes('lost')));
    expect([firewall.canGuard('IPv4'), firewall.canGuard('IPv6')]).to.deep.equal([false, true]);
    expect(firewall.gaps).to.deep.equal({ guard: { IPv4: 'nftables refuses the rules (EPERM)' } });
    expect(await hold(addressOf('IPv4', VIPS[0].value + 1n))).to.equal('the guard could not be installed');
  });
});
