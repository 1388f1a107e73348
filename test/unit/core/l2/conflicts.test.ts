import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import {
  expectClientsRight,
  expectClientsStay,
  expectOneHolder,
  heartbeatsOf,
  holders,
  names,
  onEverySeed,
} from './scenario.ts';
import { Simulation } from './simulation.ts';

/** Gives a holder a fault for a few seconds, and expects its addresses to stay with the standbys afterwards. */
function expectNoReturn(lan, holder, fault, beforeRepair = () => {}) {
  holder[fault] = 1;
  lan.run(3000 + lan.random.below(2000));
  const serving = holders(lan).map((list) => list.filter((name) => name !== holder.name));
  beforeRepair();
  holder[fault] = 0;
  lan.run(1000, () => expectClientsStay(lan, serving));
  expect(holders(lan)).to.deep.equal(serving);
}

function expectOneHolderAfterSplit(lan, sideOf, { dropsMacs = false } = {}) {
  lan.nodes.forEach((node, index) => (node.side = sideOf(index)));
  lan.run(3000);
  for (const node of lan.nodes)
    for (const other of lan.nodes) if (dropsMacs && other.side !== node.side) lan.dropMacOf(other, node);
  for (const node of lan.nodes) node.side = 0;
  lan.run(1000);
  expectOneHolder(lan);
  expectClientsRight(lan);
}

describe('a second holder, simulated', () => {
  it('makes a holder that was alone let go at once, long before the other might', () =>
    onEverySeed(
      (lan, binding, holder) => {
        holder.side = 1;
        lan.run(1500);
        holder.side = 0;
        lan.run(150);
        expect(names(lan.holdersOf(binding)))
          .to.have.length(1)
          .and.not.to.include(holder.name);
      },
      { vips: 1 },
    ));

  it('keeps an address where it is served while the holder that was alone is slow to let go', () =>
    onEverySeed(
      (lan, binding, holder) => {
        holder.side = 1;
        lan.run(1500);
        const [serving] = lan.holdersOf(binding).filter((node) => node !== holder);
        Object.assign(holder, { side: 0, pausedUntil: lan.now + 150 + lan.random.below(400) });
        lan.run(1500, () => expect(names(lan.holdersOf(binding))).to.include(serving.name));
        expectOneHolder(lan);
      },
      { vips: 1 },
    ));

  for (const earlierMs of [50, 2000, 2050, 2100, 9000])
    it(`moves an address once, and keeps clients with a holder, when a Lease lapses ${earlierMs} ms before the address`, () =>
      onEverySeed(
        (lan, binding, holder) => {
          const standby = binding.nodes[1];
          lan.stopAgent(holder);
          holder.kernel.set(binding.address.text, lan.now + earlierMs + 100);
          holder.agent = 'gone';
          lan.run(250);
          lan.run(earlierMs + 2000, () => expectClientsStay(lan, [[standby]]));
          expect(names(lan.takes.map(({ node }) => node))).to.deep.equal([standby]);
          expect(holders(lan)).to.deep.equal([[standby]]);
        },
        { vips: 1 },
      ));

  it('keeps an address that was moved from a stalled agent, asks it seldom, and is the one holder once that runs again', () =>
    onEverySeed(
      (lan, binding, holder) => {
        const target = lan.random.pick(lan.nodes.filter((node) => node !== holder));
        holder.pausedUntil = lan.now + 6000;
        binding.moveTo = target.name;
        lan.run(3000);
        lan.record();
        lan.run(2000, () => expect(lan.holdersOf(binding)).to.include(target));
        expect(heartbeatsOf(lan, target).length).to.be.below(100);
        lan.run(2500);
        expect(holders(lan)).to.deep.equal([[target.name]]);
        expectClientsRight(lan);
      },
      { vips: 1, nodes: 2 },
    ));

  it('hands over on a planned move with no moment unheld, also from a holder whose view is stale', () =>
    onEverySeed((lan, binding, holder) => {
      const target = lan.random.pick(lan.nodes.filter((node) => node !== holder));
      if (lan.random.next() < 0.5) holder.staleUntil = Infinity;
      binding.moveTo = target.name;
      lan.run(1200, () => expect(lan.holdersOf(binding).length).to.be.above(0));
      expect(names(lan.holdersOf(binding))).to.deep.equal([target.name]);
      lan.run(8000);
      expect(lan.takes).to.have.length(1);
      expectClientsRight(lan);
    }));

  it('makes a node that was alone give way within a second, whether it was a holder or a standby', () =>
    onEverySeed((lan) => {
      const node = lan.random.pick(lan.nodes);
      lan.apiUp = lan.random.next() < 0.5;
      node.side = 1;
      lan.run(2000 + lan.random.below(3000));
      const serving = holders(lan).map((list) => list.filter((name) => name !== node.name));
      node.side = 0;
      lan.run(1000, () => expectClientsStay(lan, serving));
      expect(holders(lan)).to.deep.equal(serving);
    }));

  for (const [fault, what] of Object.entries({ side: 'was cut off', deaf: 'received nothing' }))
    it(`makes a holder that ${what} give way although the other kernels have dropped its MAC`, () =>
      onEverySeed((lan, _, holder) =>
        expectNoReturn(lan, holder, fault, () => lan.nodes.forEach((node) => lan.dropMacOf(holder, node))),
      ));

  it('makes a holder that received nothing give way with no gateway, although its MAC was dropped', () =>
    onEverySeed(
      (lan, _, holder) => {
        holder.deaf = true;
        lan.run(3000 + lan.random.below(4000));
        for (const node of lan.nodes) lan.dropMacOf(holder, node);
        holder.deaf = false;
        lan.run(2000);
        expectOneHolder(lan);
        expect(holders(lan).flat()).not.to.include(holder.name);
      },
      { gateway: false, nodes: 4 },
    ));

  it('makes a holder that was cut off give way in both families if the gateway ignores pings', () =>
    onEverySeed((lan, _, holder) => expectNoReturn(lan, holder, 'side'), { gateway: 'without ping', vips: 9 }));

  it("leaves one holder within a second of a partition healing, although the sides have dropped each other's MACs", () =>
    onEverySeed((lan) => expectOneHolderAfterSplit(lan, () => lan.random.below(3), { dropsMacs: true })));

  it('leaves one holder, which has announced, within a second of any partition healing', () =>
    onEverySeed((lan) => expectOneHolderAfterSplit(lan, () => lan.random.below(3))));

  it('leaves one holder within a second when every node was alone, as after the restart of a switch', () =>
    onEverySeed((lan) => expectOneHolderAfterSplit(lan, (index) => index + 1)));

  it('settles between two nodes that have no gateway to tell which was alone', () =>
    onEverySeed(
      (lan, _, holder) => {
        holder.side = 1;
        lan.run(2000);
        holder.side = 0;
        lan.run(1000, () => expect(holders(lan).every((list) => list.length > 0)).to.equal(true));
        expectOneHolder(lan);
        expectClientsRight(lan);
      },
      { nodes: 2, gateway: false },
    ));

  it('leaves an address to a stranger who answers for it, names the MAC, and takes it once the stranger stops', () => {
    const lan = new Simulation({ seed: 1, nodes: 3, vips: 1 });
    const { text } = lan.bindings[0].address;
    const other = lan.addForeignHost(lan.bindings[0].address);
    lan.run(10_000);
    expect(lan.takes).to.have.length(0);
    expect(lan.nodes[0].machine.roleOf(text, lan.now)).to.deep.equal({ is: 'blocked', mac: '02:00:00:00:00:aa' });
    lan.unplug(other);
    lan.run(5000);
    expectOneHolder(lan);
  });

  for (const [moment, delayMs] of Object.entries({ before: -400, 'just before': -5, after: 3000 })) {
    it(`leaves a stranger's address alone on a node that is cut off ${moment} it is told of it`, () =>
      onEverySeed(
        (lan) => {
          const [node, address] = [lan.nodes[0], parseAddress('192.0.2.250')];
          const cutOff = () => (node.side = 1);
          const assign = () => lan.assignNew(address, node);
          lan.addForeignHost(address);
          const [first, second] = delayMs < 0 ? [cutOff, assign] : [assign, cutOff];
          const expectUntaken = () => expect(lan.holdersOf({ address })).to.deep.equal([]);
          first();
          lan.run(Math.abs(delayMs));
          second();
          lan.run(3000 + lan.random.below(100), expectUntaken);
          node.side = 0;
          lan.run(2000, expectUntaken);
        },
        { seeds: 10 },
      ));
  }

  it('reports a stranger who starts to answer for a held address, keeps the address, and announces once it stops', () =>
    onEverySeed(
      (lan, { address }, holder) => {
        const mac = '02:00:00:00:00:aa';
        const strangerOf = () => holder.machine.roleOf(address.text, lan.now).foreignMac;
        const other = lan.addForeignHost(address, mac);
        lan.client.set(address.text, { name: 'the stranger' });
        lan.run(2000 * lan.bindings.length + 4000);
        expect(strangerOf()).to.equal(mac);
        lan.unplug(other);
        lan.run(5000);
        expect([strangerOf(), lan.takes]).to.deep.equal([undefined, []]);
        expectClientsRight(lan);
      },
      { seeds: 10 },
    ));
});
