// One direct Service on 70 nodes. Each test goes on from the one before, and the client's hop limit is 5 throughout.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { inParallel } from '../lab/clients/api.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { Flow } from '../lab/clients/traffic.ts';
import { ownAddress, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { api, appliedEverywhere, lab, nameOf, publish, startNodes } from './nodes.ts';

const [NODE_COUNT, BATCH] = [70, 14];
const ANSWER_MS = 30_000;
const HOLDER = nameOf(0);

const podsOn = (count, generation = 0) => Array.from({ length: count }, (_, index) => ({ index, generation }));

describe('a direct Service on 70 nodes', () => {
  let [vips, flows] = [[], []];

  async function open(vip) {
    const flow = new Flow('tcp', vip, 80);
    const { pod: node, from } = await flow.ask('hello', ANSWER_MS);
    expect(from).to.equal(ownAddress('client', vip));
    return Object.assign(flow, { node });
  }
  async function openMany(count) {
    const opened = [];
    await inParallel(count, async (index) => opened.push(await open(vips[index % 2])));
    return opened;
  }
  const expectIntact = () =>
    inParallel(flows.length, async (index) =>
      expect((await flows[index].ask('again', ANSWER_MS)).pod).to.equal(flows[index].node),
    );

  /** Counts the frames for the Service that come from the client, from the holder, and from any other node. */
  async function handOversOf(work) {
    const senders = [
      'iifname "client-eth0"',
      `iifname "${HOLDER}-eth0"`,
      `iifname != { "client-eth0", "${HOLDER}-eth0" }`,
    ];
    await setSwitchRules(lab, ...senders.map((sender) => `${sender} tcp dport 80 counter`));
    await work();
    const [sent, first, further] = await switchCounters(lab);
    return { sent, first, further };
  }

  /** Opens and uses connections until every node has followed the change, so that new ones take one hand-over again. */
  async function change(pods) {
    await publish(pods);
    const ready = new Set(pods.flatMap(({ index, isTerminating }) => (isTerminating ? [] : nameOf(index))));
    const ownersIn = ({ holders, ranges }) => new Set(ranges.map(([, owner]) => holders[owner]?.node));
    for (let [rounds, calm] = [0, 0]; calm < 3; rounds++) {
      expect(rounds, 'the rounds until all have followed').to.be.below(100);
      const { table } = (await api.get('binding', vips[0])).spec.claims[0].service;
      const isPlanned = [...ready].sort().join() === [...ownersIn(table)].sort().join();
      const { further } = await handOversOf(async () => flows.push(...(await openMany(20))));
      calm = isPlanned && further === 0 ? calm + 1 : 0;
      await expectIntact();
      await sleep(500);
    }
  }

  before(async () => {
    await startNodes(NODE_COUNT);
    await api.create('pool', 'lan', { spec: { addresses: ['192.0.2.100', '2001:db8::100'] } });
    await publish(podsOn(3));
    const spec = { ipFamilyPolicy: 'RequireDualStack', selector: undefined, ports: ports(80).slice(0, 1) };
    await api.create('service', 'web', service({ 'pin-node': HOLDER }, spec));
    vips = (await api.claimWith('web', 'Ready', 'Serving')).status.addresses.map(({ address }) => address);
    await lab.on('client', ['sysctl', '-qw', 'net.ipv4.ip_default_ttl=5', 'net.ipv6.conf.eth0.hop_limit=5']);
  });
  after(() => flows.forEach((flow) => flow.close()));

  it('loses no connection while it grows from 3 nodes to 70', async () => {
    for (const count of [3, 4, 6, 9, 13, 19, 27, 38, 52, NODE_COUNT]) await change(podsOn(count));
    expect(flows.length).to.be.at.least(600);
  });

  it('hands each packet of a new connection over once at most, and gives every node its share', async () => {
    const nodes = [];
    const { sent, first, further } = await handOversOf(() =>
      inParallel(14_000, async (index) => {
        const flow = await open(vips[index % 2]);
        nodes.push(flow.node);
        flow.close();
      }),
    );
    expect([first <= sent, first > 0.9 * sent, further]).to.deep.equal([true, true, 0]);
    // 200 each, within five standard deviations and the grain of the table.
    for (const { index } of podsOn(NODE_COUNT))
      expect(nodes.filter((node) => node === nameOf(index)).length, nameOf(index)).to.be.within(120, 285);
  });

  it('loses no connection to a living pod in a rollout that puts each pod on another node', async () => {
    const [old, fresh] = [podsOn(NODE_COUNT), podsOn(NODE_COUNT, 1).reverse()];
    for (let done = 0; done < NODE_COUNT; done += BATCH) {
      const ending = old.slice(done, done + BATCH).map((pod) => ({ ...pod, isTerminating: true }));
      await change([...old.slice(done + BATCH), ...ending, ...fresh.slice(0, done + BATCH)]);
      // A node with a new pod too does not show which of the two has a connection.
      const ended = flows.filter(({ node }) => ending.some(({ index }) => nameOf(index) === node));
      flows = flows.filter((flow) => !ended.includes(flow));
      for (const flow of ended) flow.close();
    }
    await change(fresh);
    expect(flows.length).to.be.at.least(100);
  });

  it('resets the connections of a node that has gone, at a bounded cost', async () => {
    const gone = nameOf(NODE_COUNT - 1);
    const orphans = (await openMany(1400)).filter((flow) => flow.node === gone || flow.close());
    // The pod terminates first, as a connection that `change` opened on it would be an orphan too.
    const staying = podsOn(NODE_COUNT - 1, 1);
    await change([...staying, { index: NODE_COUNT - 1, generation: 1, isTerminating: true }]);
    flows = flows.filter((flow) => flow.node !== gone || flow.close());
    await change(staying);
    const holders = async () => (await api.get('binding', vips[0])).spec.claims[0].service.table.holders;
    await until('the node to be forgotten', async () => (await holders()).every(({ node }) => node !== gone));
    for (const vip of vips) await appliedEverywhere(vip);
    const { sent, first, further } = await handOversOf(async () => {
      const fates = await Promise.all(orphans.map((flow) => flow.ask('again', ANSWER_MS).catch(({ code }) => code)));
      expect([...new Set(fates)]).to.deep.equal(['ECONNRESET']);
    });
    console.log(`      A packet of no connection took ${((first + further) / sent).toFixed(1)} hand-overs.`);
    expect((first + further) / sent).to.be.within(5, 11);
  });
});
