// Whatever happens to the link under an address ends with its clients served. docs/failover.md has the list.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import {
  addBridge,
  cut,
  flushNeighbours,
  holdersOf,
  ipv4Of,
  ipv6Of,
  macOf,
  mend,
  NODES,
  plug,
  setSwitchRules,
} from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { ask, cachedMac, Flow } from '../lab/clients/traffic.ts';
import {
  agentsReport,
  api,
  BEHIND_N3,
  expectOn,
  expectServedBy,
  freshPod,
  lab,
  onlyOn,
  recordMoves,
  serve,
  settleOn,
  useCluster,
} from './fixture.ts';

const serveOnN1 = () => serve('web', {}, BEHIND_N3, 'n1');

/** Also for a client that has to ask for the MAC, which a wrong interface might answer. */
async function expectNewClientsServed(vips) {
  for (let round = 0; round < 5; round++) {
    await lab.ip('client', ...vips.map((vip) => `neighbour flush to ${vip}`));
    for (const vip of vips) expect((await ask('tcp', vip, 80)).pod).to.equal('echo-n3');
  }
}

describe("the holder's link", () => {
  useCluster();

  it('can be renamed: the address stays, and is still renewed', async () => {
    const vips = await serveOnN1();
    const moves = await recordMoves(vips);
    await lab.ip('n1', 'link set eth0 name lan0');
    afterwards(() => lab.ip('n1', 'link set lan0 name eth0'));
    for (const vip of vips)
      await until('the new name', async () => (await api.get('binding', vip)).status.interface === 'lan0');
    const lifetime = async () =>
      Number(/valid_lft (\d+)/.exec(await lab.on('n1', ['ip', 'address', 'show', 'to', vips[0]]))[1]);
    let last = await lifetime();
    await until('a renewal', async () => last < (last = await lifetime()));
    await expectNewClientsServed(vips);
    expect(moves()).to.deep.equal([]);
  });

  it('can get another MAC, which the clients are told', async () => {
    const vips = await serveOnN1();
    // The agent that took the address repeats its announcement for a minute, which would tell the clients too.
    await freshPod('n1');
    const moves = await recordMoves(vips);
    const setMac = async (mac) => {
      await lab.ip('n1', `link set eth0 address ${mac}`);
      // The node's own addresses are not Berth's to announce.
      for (const own of [ipv4Of('n1'), ipv6Of('n1')]) await flushNeighbours(lab, 'to', own);
    };
    const old = await macOf(lab, 'n1');
    afterwards(() => setMac(old));
    await setMac('02:00:00:00:00:77');
    for (const vip of vips) await until('the announcement', async () => (await cachedMac(lab, vip)) !== old, 10_000);
    await expectServedBy(vips, 'n1');
    expect(moves()).to.deep.equal([]);
  });

  for (const [fault, match] of Object.entries({ receiving: 'oifname', sending: 'iifname' })) {
    it(`can stop ${fault}: a standby serves`, async () => {
      const vips = await serveOnN1();
      await setSwitchRules(lab, `${match} "n1-eth0" drop`);
      await expectServedBy(vips, 'n2');
      await sleep(1500);
      await expectNewClientsServed(vips);
      await setSwitchRules(lab);
      for (const vip of vips) await until('one holder', async () => (await holdersOf(lab, vip)).length === 1);
      await expectNewClientsServed(vips);
    });
  }

  it('keeps its clients while a standby can send and not receive', async () => {
    const vips = await serveOnN1();
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream());
    const moves = await recordMoves(vips);
    await setSwitchRules(lab, 'oifname "n2-eth0" drop');
    await sleep(1500);
    await setSwitchRules(lab);
    await sleep(500);
    expect(moves()).to.deep.equal([]);
    expect(await Promise.all(flows.map((flow) => flow.stop()))).to.deep.equal([0, 0]);
  });

  it('fails over although a second interface on the subnet still works', async () => {
    for (const [index, node] of NODES.entries()) await plug(lab, node, 'eth1', 'lan', [`192.0.2.${21 + index}/24`]);
    afterwards(async () => {
      await lab.ip('switch', 'link set n2-eth0 up', ...NODES.map((node) => `link delete ${node}-eth1`));
      await flushNeighbours(lab);
      await agentsReport('eth1', false);
    });
    await agentsReport('eth1');
    const vips = await serveOnN1();
    await cut(lab, 'n1');
    await expectServedBy(vips, 'n2');
    await expectNewClientsServed(vips);
    // After a cut too short for the holder to notice, the address would go back to it.
    await sleep(1000);
    await mend(lab, 'n1');
    for (const vip of vips) await api.heldBy(vip, 'n2');
    await onlyOn(vips, 'n2');

    // With no carrier on the first, the kernel still sends its replies there, so the second must not take over.
    const old = await macOf(lab, 'n2');
    await lab.ip('switch', 'link set n2-eth0 down');
    for (const vip of vips) await until('a new MAC', async () => (await cachedMac(lab, vip)) !== old);
    await sleep(1000);
    await expectNewClientsServed(vips);
    for (const vip of vips)
      expect(await holdersOf(lab, vip))
        .to.have.length(1)
        .and.not.to.include('n2');
  });

  it('can lose its carrier or its own address, be set down, or be deleted; nothing moves when it is back', async () => {
    const addressOf = (host) => `203.0.113.${['client', ...NODES].indexOf(host) + 1}/24`;
    const plugIn = (host) => plug(lab, host, 'eth1', 'second', [addressOf(host)]);
    await addBridge(lab, 'second');
    for (const host of ['client', ...NODES]) await plugIn(host);
    afterwards(() =>
      lab.ip('switch', ...['client', ...NODES].map((host) => `link delete ${host}-eth1`), 'link delete second'),
    );
    await agentsReport('203.0.113');
    await api.create('pool', 'second', { spec: { addresses: ['203.0.113.100'], autoAssign: false } });
    const vips = await serve('web', { pools: 'second' }, { selector: BEHIND_N3.selector });
    const ip = (host, line) => () => lab.ip(host, line);
    for (const [change, undo] of [
      [ip('switch', 'link set n1-eth1 down'), ip('switch', 'link set n1-eth1 up')],
      [ip('n1', 'link set eth1 down'), ip('n1', 'link set eth1 up')],
      [ip('n1', `address delete ${addressOf('n1')} dev eth1`), ip('n1', `address add ${addressOf('n1')} dev eth1`)],
      [ip('n1', 'link delete eth1'), () => plugIn('n1')],
    ]) {
      await settleOn(vips, 'n1');
      expect((await api.get('binding', vips[0])).status.interface).to.equal('eth1');
      await change();
      await api.heldBy(vips[0], 'n2');
      await onlyOn(vips, 'n2');
      await expectServedBy(vips, 'n2', 'eth1');
      await undo();
      await until('n1 to stand by', async () => (await api.get('binding', vips[0])).spec.nodes.includes('n1'));
      await sleep(500);
      await expectOn(vips, 'n2');
    }
  });
});
