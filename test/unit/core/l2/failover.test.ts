import { expect } from 'chai';
import { DEFAULT_TIMINGS } from '../../../../operator/core/l2/timings.ts';
import {
  expectClientsRight,
  expectClientsStay,
  expectOneHolder,
  heartbeatsOf,
  holders,
  names,
  onEverySeed,
  SEEDS,
} from './scenario.ts';
import { Simulation } from './simulation.ts';

const NODE_FAULTS = ['deaf', 'mute', 'dropsIp', 'lacksRules'];

describe('failover, simulated', () => {
  for (const apiUp of [true, false]) {
    it(`moves every address of a cut-off holder to its first standby within 200 ms, with the API ${apiUp ? 'up' : 'down'}`, () =>
      onEverySeed((lan, _, holder) => {
        const its = lan.bindings
          .filter(({ nodes }) => nodes[0] === holder.name)
          .map(({ address, nodes }) => [address.text, nodes[1]]);
        lan.apiUp = apiUp;
        holder.side = 1;
        lan.run(200);
        for (const [address, standby] of its) expect(lan.client.get(address).name).to.equal(standby);
        lan.run(2000);
        expect(lan.takes.filter(({ node }) => node !== holder)).to.have.length(its.length);
      }));
  }

  /** Lets the agents run only every so often, as on nodes that are short of CPU. */
  const starve = (lan, everyMs) => () => {
    if (lan.now % everyMs === 0) for (const node of lan.nodes) node.pausedUntil = lan.now + everyMs;
  };

  it('fails over within 300 ms, and after ten heartbeats, when the standby gets the CPU only every 40 ms', () =>
    onEverySeed((lan, _, holder) => {
      const its = lan.bindings.filter(({ nodes }) => nodes[0] === holder.name);
      const standbys = its.map(({ nodes }) => lan.nodes.find(({ name }) => name === nodes[1]));
      lan.record();
      holder.side = 1;
      lan.run(300, starve(lan, 40));
      expect(its.map(({ address }) => lan.client.get(address.text).name)).to.deep.equal(names(standbys));
      for (const asked of standbys.map((standby) => heartbeatsOf(lan, standby))) {
        const counts = its.map(({ address }) => asked.filter(({ asksFor }) => asksFor === address).length);
        expect(Math.max(...counts)).to.be.at.least(10);
      }
    }));

  it("asks about a silent holder's addresses in batches, and takes each of them once", () =>
    onEverySeed(
      (lan, { nodes }, holder) => {
        const its = lan.bindings.filter((binding) => binding.nodes[0] === holder.name);
        const standby = lan.nodes.find(({ name }) => name === nodes[1]);
        lan.record();
        holder.side = 1;
        lan.run(400);
        const firstAskedAt = new Map(
          heartbeatsOf(lan, standby)
            .toReversed()
            .map(({ at, asksFor }) => [asksFor, at]),
        );
        const times = its.map(({ address }) => firstAskedAt.get(address));
        // Each family has batches of its own.
        for (const time of new Set(times)) expect(times.filter((each) => each === time).length).to.be.at.most(2 * 64);
        expect(lan.takes.filter(({ node }) => node === standby)).to.have.length.above(0);
        lan.run(3000);
        expect(lan.takes.filter(({ node }) => node === standby)).to.have.length(its.length);
      },
      { seeds: 1, nodes: 2, vips: 600 },
    ));

  describe('the order of a failover', () => {
    const inTurn = (prepare, check) =>
      onEverySeed(
        (lan, _, holder) => {
          const its = lan.bindings.filter(
            ({ nodes, address }) => nodes[0] === holder.name && address.family === 'IPv4',
          );
          const standby = lan.nodes.find((node) => node !== holder);
          holder.staleUntil = Infinity;
          prepare(its);
          lan.run(200);
          lan.record();
          lan.run(10);
          holder.side = 1;
          lan.run(4000);
          for (const binding of its) expect(lan.holdersOf(binding)).to.include(standby);
          check(its.map((binding) => standby.sent.find(({ asksFor }) => asksFor === binding.address).at));
        },
        { seeds: 2, nodes: 2, vips: 600 },
      );

    it('has the oldest address in the first batch', () =>
      inTurn(
        () => {},
        // The beats ask about a few more.
        (times) => expect(times.filter((time) => time <= times.at(-1)).length).to.be.at.most(64 + 4),
      ));

    it('leaves unreported addresses until a reported one has had its heartbeats', () =>
      inTurn(
        (its) => its.slice(1).forEach((binding) => (binding.reported = undefined)),
        (times) => expect(times.filter((time) => time <= times[0] + 30).length).to.be.at.most(1 + 4),
      ));
  });

  it('moves nothing while the agents are short of CPU and 5% of frames are lost', () =>
    onEverySeed((lan) => {
      lan.loss = 0.05;
      lan.run(20_000, starve(lan, 40 + lan.random.below(100)));
      expect(lan.takes).to.have.length(0);
    }));

  it('lets the second standby serve when the first is gone too', () =>
    onEverySeed(
      (lan, binding, holder) => {
        holder.side = 1;
        lan.nodes.find(({ name }) => name === binding.nodes[1]).side = 2;
        const second = binding.nodes[2];
        lan.run(600);
        expect(lan.client.get(binding.address.text).name).to.equal(second);
      },
      { nodes: 4 },
    ));

  it('moves nothing while 5% of frames are lost and the rest are late', () =>
    onEverySeed((lan) => {
      Object.assign(lan, { loss: 0.05, mostDelayMs: 15 });
      lan.run(20_000);
      expect(lan.takes).to.have.length(0);
    }));

  it('moves nothing while agents are paused or restarted, with or without the API', () =>
    onEverySeed((lan) => {
      const before = holders(lan);
      lan.apiUp = lan.random.next() < 0.5;
      for (const node of lan.nodes) {
        if (lan.random.next() < 0.5) node.pausedUntil = lan.now + 10_000;
        else lan.stopAgent(node);
        lan.run(lan.random.below(10_000));
        if (!node.machine) lan.startAgent(node);
      }
      lan.apiUp = true;
      lan.run(11_000);
      expect(lan.takes).to.have.length(0);
      expect(holders(lan)).to.deep.equal(before);
    }));

  it('takes the addresses of an agent that is gone for good, once its kernel has dropped them', () =>
    onEverySeed((lan, binding, holder) => {
      lan.stopAgent(holder);
      lan.run(29_000);
      expect(lan.takes).to.have.length(0);
      lan.run(1500);
      lan.startAgent(holder);
      lan.run(3000);
      expectOneHolder(lan);
      expect(lan.holdersOf(binding)[0]).not.to.equal(holder);
    }));

  it('puts back an address that was removed by hand', () =>
    onEverySeed((lan, binding, holder) => {
      holder.kernel.delete(binding.address.text);
      lan.run(1000);
      expect(names(lan.takes.map(({ node }) => node))).to.deep.equal([holder.name]);
    }));

  it('draws no client to a standby that can send and not receive', () =>
    onEverySeed(
      (lan, binding) => {
        const standby = lan.nodes.find(({ name }) => name === binding.nodes[1]);
        const serving = holders(lan);
        standby.deaf = true;
        lan.run(3000, () => expectClientsStay(lan, serving));
        standby.deaf = false;
        lan.run(3000, () => expectClientsStay(lan, serving));
        expect(holders(lan)).to.deep.equal(serving);
      },
      { vips: 1 },
    ));

  for (const fault of ['deaf', 'mute']) {
    it(`serves from a standby while the holder is ${fault}, and from one node afterwards`, () =>
      onEverySeed(
        (lan, binding, holder) => {
          const standby = [[binding.nodes[1]]];
          holder[fault] = true;
          lan.run(300);
          lan.run(3000, () => expectClientsStay(lan, standby));
          holder[fault] = false;
          lan.run(2000);
          expectOneHolder(lan);
          expectClientsRight(lan);
        },
        { vips: 1 },
      ));
  }

  it('takes all addresses of a holder that can only send within 200 ms', () =>
    onEverySeed(
      (lan, _, holder) => {
        const held = lan.bindings.filter((binding) => lan.holdersOf(binding)[0] === holder);
        holder.deaf = true;
        lan.run(200);
        for (const binding of held) expect(lan.holdersOf(binding), binding.address.text).to.have.length(2);
      },
      { vips: 30, seeds: 12 },
    ));

  for (const failoverMs of [30, 50]) {
    it(`sends ten rounds of heartbeats before a takeover, also where the pool allows only ${failoverMs} ms`, () =>
      onEverySeed(
        (lan, _, holder) => {
          const standby = lan.nodes.find((node) => node !== holder);
          lan.record();
          lan.run(5);
          holder.side = 1;
          lan.run(200);
          const { at } = lan.takes.find(({ node }) => node === standby);
          const unanswered = heartbeatsOf(lan, standby).filter(
            (each) => each.at < at && each.at > at - failoverMs - 12,
          );
          expect(new Set(unanswered.map((each) => each.at)).size).to.equal(10);
        },
        { nodes: 2, vips: 1, failoverMs },
      ));

    it(`moves nothing at ${failoverMs} ms while an eighth of all frames is lost`, () =>
      onEverySeed(
        (lan) => {
          lan.loss = 0.125;
          lan.run(3000);
          expect(lan.takes).to.have.length(0);
        },
        { nodes: 2, vips: 1, failoverMs },
      ));
  }

  it('has moved every address 60 ms after a cut where the pool allows 30 ms, and to the first standby alone', () =>
    onEverySeed(
      (lan, _, holder) => {
        const held = lan.bindings.filter((binding) => lan.holdersOf(binding)[0] === holder);
        const expected = held.map(({ nodes }) => nodes[1]);
        holder.side = 1;
        const takers = () => names(lan.takes.map(({ node }) => node).filter((node) => node !== holder));
        lan.run(60);
        expect(takers()).to.deep.equal(expected);
        lan.run(1000);
        expect(takers()).to.deep.equal(expected);
      },
      { failoverMs: 30 },
    ));

  it('sends heartbeats faster only from the first standby, and only for a pool that asks for it', () => {
    const heartbeatsAt = (failoverMs) => {
      const lan = new Simulation({ seed: 1, nodes: 3, vips: 1, failoverMs });
      lan.run(3000);
      lan.record();
      lan.run(3000);
      return lan.bindings[0].nodes.slice(1).map((name) => heartbeatsOf(lan, lan.named(name)).length);
    };
    const [usual, hundred, [first, second]] = [undefined, 100, 30].map(heartbeatsAt);
    expect([usual, hundred]).to.deep.equal([
      [60, 60],
      [60, 60],
    ]);
    expect(first).to.be.within(190, 215);
    expect(second).to.be.within(55, 62);
  });

  it('waits as long as slow timings say, and settles a split with them', () => {
    const slow = { probeMs: 3000, retryMs: 1000, failoverMs: 10_000, yieldMs: 6000, insistMs: 15_000 };
    const lan = new Simulation({ seed: 1, nodes: 3, vips: 6, timings: { ...DEFAULT_TIMINGS, ...slow } });
    lan.run(90_000);
    const [{ address, nodes }] = lan.bindings;
    lan.named(nodes[0]).side = 1;
    lan.run(9900);
    expect(lan.client.get(address.text).name).to.equal(nodes[0]);
    lan.run(6000);
    expect(lan.client.get(address.text).name).to.equal(nodes[1]);
    lan.named(nodes[0]).side = 0;
    lan.run(60_000);
    expectOneHolder(lan);
    expectClientsRight(lan);
  });

  it('sends as many idle frames for 600 addresses as for 18', () => {
    const [few, many] = [18, 600].map((vips) => {
      const lan = new Simulation({ seed: 1, nodes: 3, vips });
      lan.bindings.forEach((binding, index) => (binding.nodes = [`n${Math.floor(index / 3) % 3}`]));
      lan.run(3000);
      lan.record();
      lan.run(2000);
      return lan.nodes.flatMap(({ sent }) => sent.filter(({ isArp }) => !isArp)).length;
    });
    expect(many).to.equal(few);
  });

  for (const failoverMs of [undefined, 30])
    it(`has exactly one holder soon after any run of faults, and then moves nothing, at ${failoverMs ?? 100} ms`, () =>
      onEverySeed(
        (lan) => {
          const { random } = lan;
          const faults = [
            (node) => (node.side = random.below(3)),
            (node) => (node.side = 0),
            (node) => (node.pausedUntil = lan.now + random.below(3000)),
            (node) => (node.staleUntil = lan.now + random.below(5000)),
            (node) => (node.machine ? lan.stopAgent(node) : lan.startAgent(node)),
            (node) => (node.agent = node.agent === 'gone' ? 'live' : 'gone'),
            (node) => node.kernel.delete(random.pick(lan.bindings).address.text),
            (node) => (random.pick(lan.bindings).moveTo = node.name),
            (node) => (node.portPausedUntil = lan.now + random.below(1000)),
            (node) => (node[random.pick(NODE_FAULTS)] = random.next() < 0.5),
            () => (lan.apiUp = !lan.apiUp),
            () => Object.assign(lan, { loss: random.pick([0, 0.05, 0.4]), mostDelayMs: random.pick([1, 20, 80]) }),
          ];
          for (let count = 0; count < 25; count++) {
            random.pick(faults)(random.pick(lan.nodes));
            lan.run(random.below(700));
          }
          Object.assign(lan, { loss: 0, mostDelayMs: 1, apiUp: true });
          for (const node of lan.nodes) {
            Object.assign(node, { side: 0, pausedUntil: 0, staleUntil: 0, agent: 'live' });
            for (const fault of NODE_FAULTS) node[fault] = false;
            if (!node.machine) lan.startAgent(node);
          }
          // A planned move that was held up may still be carried out, and then insists for two seconds.
          lan.run(3500);
          expectOneHolder(lan);
          lan.takes = [];
          lan.run(8000);
          expect(lan.takes).to.have.length(0);
          expect(lan.bindings.map(({ nodes }) => [nodes[0]])).to.deep.equal(holders(lan));
        },
        { seeds: failoverMs ? SEEDS : SEEDS * 5, failoverMs },
      ));
});
