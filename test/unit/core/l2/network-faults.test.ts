// Faults of the network, and nodes that are only half dead.
import { expect } from 'chai';
import { expectClientsRight, expectClientsStay, expectOneHolder, holders, names, onEverySeed } from './scenario.ts';
import { Simulation } from './simulation.ts';

const GATEWAYS = { 'a gateway': true, 'a gateway that ignores pings': 'without ping', 'no gateway': false };
const dropsHeartbeats = ({ kind }) => kind === 'heartbeat';
const clientOf = (lan, { address }) => lan.client.get(address.text).name;

describe('a fault that hits all nodes alike, and passes', () => {
  const onEach = (field) => (lan, isOn) => lan.nodes.forEach((node) => (node[field] = isOn));
  const faults = {
    'the switch restarts': (lan, isOn) => lan.nodes.forEach((node, index) => (node.side = isOn ? index + 1 : 0)),
    'all ports pause': (lan, isOn, ms) => isOn && lan.nodes.forEach((node) => (node.portPausedUntil = lan.now + ms)),
    'all agents pause': (lan, isOn, ms) => isOn && lan.nodes.forEach((node) => (node.pausedUntil = lan.now + ms)),
    'all ports can only send': onEach('deaf'),
    'all ports can only receive': onEach('mute'),
    'the switch passes ARP and no IP': onEach('dropsIp'),
    'all nodes lose their rules': onEach('lacksRules'),
    'all nodes stop forwarding': (lan, isOn) => lan.nodes.forEach((node) => lan.setForwarding(node, !isOn)),
    'the switch filters heartbeats': (lan, isOn) => (lan.filter = isOn ? dropsHeartbeats : () => false),
    'half of all frames are lost': (lan, isOn) => (lan.loss = isOn ? 0.5 : 0),
  };
  for (const [name, set] of Object.entries(faults))
    for (const [gatewayName, gateway] of Object.entries(GATEWAYS))
      it(`leaves every address where it was when ${name}, with ${gatewayName}`, () =>
        onEverySeed(
          (lan) => {
            const [before, ms] = [holders(lan), lan.random.pick([60, 110, 140, 200, 350, 1000, 2500, 9000])];
            lan.apiUp = false;
            set(lan, true, ms);
            lan.run(ms);
            set(lan, false);
            lan.apiUp = true;
            lan.run(5000);
            expect(holders(lan), `after ${ms} ms`).to.deep.equal(before);
            expectClientsRight(lan);
          },
          { gateway, seeds: Number(process.env.SEEDS ?? 16) },
        ));
});

describe('a switch that answers ARP for others', () => {
  const switches = {
    'from its cache': (lan) => (lan.cache = new Map([...lan.client].map(([text, { mac }]) => [text, mac]))),
    'with its own MAC': (lan) => (lan.proxyMac = 'proxy'),
  };
  for (const [name, prepare] of Object.entries(switches)) {
    it(`delays no failover when it answers ${name}`, () =>
      onEverySeed((lan, binding, holder) => {
        prepare(lan);
        lan.run(5000);
        const standby = binding.nodes[1];
        holder.side = 1;
        lan.run(200);
        expect(clientOf(lan, binding)).to.equal(standby);
        lan.run(2000);
        holder.side = 0;
        lan.run(5000, () => expect(names(lan.holdersOf(binding))).to.include(standby));
        expectOneHolder(lan);
        expect(lan.named(standby).machine.roleOf(binding.address.text, lan.now).foreignMac).to.equal(undefined);
      }));

    it(`keeps no free address from being handed out when it answers ${name}, and none that is taken`, () =>
      onEverySeed(
        (lan) => {
          prepare(lan);
          const [free, taken] = [lan.addBinding(), lan.addBinding()];
          lan.cache?.set(free.address.text, lan.random.pick(lan.nodes).mac);
          lan.addForeignHost(taken.address);
          const roleOf = ({ name }) => lan.named(name).machine.roleOf(free.address.text, lan.now).is;
          lan.run(700, () => expect(lan.nodes.map(roleOf)).not.to.include('blocked'));
          expect(lan.holdersOf(free)).to.have.length(1);
          lan.run(10_000);
          expect([lan.holdersOf(free).length, lan.holdersOf(taken).length]).to.deep.equal([1, 0]);
        },
        { nodes: 3, seeds: 12 },
      ));
  }

  it("leaves a router's own address to it, although it answers for others too", () => {
    const lan = new Simulation({ seed: 1, nodes: 3, vips: 1 });
    lan.addForeignHost(lan.bindings[0].address, (lan.proxyMac = 'router'));
    lan.run(20_000);
    expect(lan.takes).to.have.length(0);
  });
});

describe('a half-dead node', () => {
  const faults = {
    'passes no IP': (_, node) => (node.dropsIp = true),
    'gets no IP': (lan, node) =>
      (lan.filter = ({ isBroadcast, kind }, _, to) => to === node && isIp(kind) && !isBroadcast),
    'sends no IP': (lan, node) => (lan.filter = ({ kind }, from) => from === node && isIp(kind)),
    'does not forward': (lan, node) => lan.setForwarding(node, false),
  };
  const isIp = (kind) => !['question', 'answer', 'announcement'].includes(kind);

  for (const [name, harm] of Object.entries(faults)) {
    it(`loses its addresses within 200 ms, lets go of them and takes no others, if it ${name}`, () =>
      onEverySeed((lan, _, holder) => {
        const serving = lan.bindings.map(({ nodes }) => [nodes.find((each) => each !== holder.name)]);
        harm(lan, holder);
        lan.run(200);
        lan.run(10_000, () => expectClientsStay(lan, serving));
        expect(holders(lan)).to.deep.equal(serving);
      }));
  }

  it('is outshouted by its successor for as long as it cannot let go', () =>
    onEverySeed(
      (lan, binding, holder) => {
        const standby = binding.nodes[1];
        lan.stopAgent(holder);
        holder.kernel.set(binding.address.text, Infinity);
        holder.lacksRules = true;
        lan.run(200);
        expect(clientOf(lan, binding)).to.equal(standby);
        lan.run(60_000);
        lan.client.set(binding.address.text, holder);
        lan.run(4100);
        expect(clientOf(lan, binding), 'in its turn').to.equal(standby);
        lan.client.set(binding.address.text, holder);
        lan.send(lan.gateway, { family: 'IPv4', kind: 'question', asksFor: binding.address });
        lan.run(100);
        expect(clientOf(lan, binding), 'after a question of a client').to.equal(standby);
      },
      { vips: 1, seeds: 4 },
    ));

  it('is no longer outshouted once it is back, also in a large cluster', () => {
    const lan = new Simulation({ seed: 1, nodes: 9, vips: 1 });
    lan.run(2000);
    const [holder, standby] = lan.bindings[0].nodes.map((name) => lan.named(name));
    holder.dropsIp = true;
    lan.run(5000);
    holder.dropsIp = false;
    lan.run(40_000);
    lan.record();
    lan.run(20_000);
    expect(names(lan.holdersOf(lan.bindings[0]))).to.deep.equal([standby.name]);
    expect(standby.sent.filter(({ kind }) => kind === 'announcement')).to.deep.equal([]);
  });

  it('does not let go for silence alone', () =>
    onEverySeed(
      (lan, binding, holder) => {
        holder.side = 1;
        lan.run(20_000, () => expect(lan.holdersOf(binding)).to.include(holder));
      },
      { seeds: 8 },
    ));

  it('takes a new address only if no other node does', () =>
    onEverySeed(
      (lan) => {
        for (const node of lan.nodes.slice(1)) lan.setForwarding(node, false);
        const first = lan.addBinding();
        lan.run(6000);
        expect(names(lan.holdersOf(first))).to.deep.equal([lan.nodes[0].name]);
        lan.setForwarding(lan.nodes[0], false);
        lan.addBinding();
        lan.run(8000);
        expectOneHolder(lan);
      },
      { nodes: 3, vips: 1, seeds: 4 },
    ));
});

describe('a standby with a poor link', () => {
  for (const failoverMs of [undefined, 30])
    it(`takes nothing in five minutes while it loses 30% of its frames, at ${failoverMs ?? 100} ms`, () =>
      onEverySeed(
        (lan, binding) => {
          lan.named(binding.nodes[1]).loss = 0.3;
          lan.run(300_000);
          expect(lan.takes).to.have.length(0);
        },
        { seeds: Number(process.env.SEEDS ?? 4), failoverMs },
      ));

  for (const fault of ['side', 'deaf', 'mute', 'dropsIp'])
    it(`takes nothing for ${fault}`, () =>
      onEverySeed(
        (lan, binding) => {
          const standby = lan.named(binding.nodes[1]);
          standby[fault] = 1;
          lan.run(10_000);
          expect(lan.takes).to.have.length(0);
        },
        { vips: 1, seeds: 12 },
      ));

  it('takes nothing while its port pauses', () =>
    onEverySeed(
      (lan, binding) => {
        lan.named(binding.nodes[1]).portPausedUntil = lan.now + 50 + lan.random.below(1000);
        lan.run(4000);
        expect(lan.takes).to.have.length(0);
      },
      { vips: 1 },
    ));

  it('gives the address back once if it alone cannot reach the holder', () =>
    onEverySeed(
      (lan, binding, holder) => {
        const pair = [holder, lan.named(binding.nodes[1])];
        lan.apiUp = false;
        lan.filter = ({ kind }, from, to) => kind === 'heartbeat' && pair.includes(from) && pair.includes(to);
        lan.run(2000);
        lan.run(20_000, () => expectClientsStay(lan, [[holder.name]]));
        expect([lan.takes.length, holders(lan)]).to.deep.equal([1, [[holder.name]]]);
      },
      { vips: 1, seeds: 12 },
    ));
});

describe('a filter that begins to drop all heartbeats', () => {
  it('leaves an address with its holder, although every standby has answered as a holder before', () =>
    onEverySeed(
      (lan, binding) => {
        for (const name of [...names(lan.nodes), lan.random.pick(lan.nodes).name]) {
          binding.moveTo = name;
          lan.run(2500);
        }
        const before = holders(lan);
        lan.filter = dropsHeartbeats;
        lan.run(8000);
        lan.run(5000, () => expectClientsStay(lan, before));
        expect(holders(lan)).to.deep.equal(before);
      },
      { vips: 1 },
    ));
});

describe('a holder that has never answered a heartbeat', () => {
  const startFiltered = (seed) => {
    const lan = new Simulation({ seed, nodes: 2 + (seed % 3), vips: 4 });
    lan.filter = dropsHeartbeats;
    lan.run(30_000);
    return lan;
  };

  it('keeps its addresses, and its standbys say that they watch it by ARP', () => {
    const lan = startFiltered(1);
    expect(lan.takes).to.have.length(lan.bindings.length);
    const [holder, standby] = lan.bindings[0].nodes;
    expect(lan.named(standby).machine.arpOnly(lan.now)).to.include(holder);
    lan.filter = () => false;
    lan.run(200);
    expect(lan.named(standby).machine.arpOnly(lan.now)).to.deep.equal([]);
  });

  it('loses them within 10 s of its death, and hands them over on a planned move', () => {
    for (let seed = 0; seed < 9; seed++) {
      const lan = startFiltered(seed);
      const [binding] = lan.bindings;
      const target = lan.named(binding.nodes[1]);
      binding.moveTo = target.name;
      lan.run(1500);
      expect(names(lan.holdersOf(binding))).to.deep.equal([target.name]);
      target.side = 1;
      lan.run(10_000);
      expect(lan.bindings.map((each) => clientOf(lan, each))).not.to.include(target.name);
      target.side = 0;
      lan.run(10_000);
      expectOneHolder(lan);
      expectClientsRight(lan);
    }
  });

  it('is not one that had answered before its standby restarted', () =>
    onEverySeed((lan, binding, holder) => {
      const standby = lan.named(binding.nodes[1]);
      lan.stopAgent(standby);
      lan.stopAgent(holder);
      holder.lacksRules = true;
      lan.startAgent(standby);
      lan.run(300);
      expect(clientOf(lan, binding)).to.equal(standby.name);
    }));
});
