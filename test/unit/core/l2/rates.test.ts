// How many ARP and neighbour discovery frames the nodes send, their kernels included, for switches and routers that limit them.
import { expect } from 'chai';
import { BROADCAST_MAC } from '../../../../operator/core/l2/types.ts';
import { arpOf, expectClientsRight, expectOneHolder, mostInOneSecond, onEverySeed } from './scenario.ts';
import { Simulation } from './simulation.ts';

const BOTH = ['IPv4', 'IPv6'];

describe('the rate of ARP and neighbour discovery', () => {
  const idleCases = {
    'one address': { nodes: 3, vips: 1 },
    '300 addresses and backend nodes in both families': { nodes: 3, vips: 300, backendFamilies: BOTH },
    '20 nodes': { nodes: 20, vips: 30, backendFamilies: BOTH },
    'a gateway that ignores pings': { nodes: 2, vips: 6, backendFamilies: BOTH, gateway: 'without ping' },
    'a switch that filters heartbeats': { nodes: 3, vips: 6, backendFamilies: BOTH, isFiltered: true },
  };
  for (const [name, { isFiltered, ...options }] of Object.entries(idleCases))
    it(`stays under 2 frames a second from an idle node, with ${name}`, () => {
      const lan = new Simulation({ seed: 1, ...options });
      if (isFiltered) lan.filter = ({ kind }) => kind === 'heartbeat';
      lan.run(40_000);
      lan.record();
      lan.run(60_000);
      expect(Math.max(...lan.nodes.map((node) => arpOf(node).length)) / 60).to.be.within(0.4, 2);
    });

  for (const fault of [{ side: 1 }, { dropsIp: true }, { lacksRules: true }, { deaf: true }])
    it(`stays within 10 frames in any second when one address fails over, for ${Object.keys(fault)[0]}`, () =>
      onEverySeed(
        (lan, _, holder) => {
          lan.run(35_000);
          lan.record();
          Object.assign(holder, fault);
          lan.run(5000);
          expect(lan.takes).to.have.length(1);
          for (const node of lan.nodes) expect(mostInOneSecond(arpOf(node)), node.name).to.be.at.most(10);
        },
        { vips: 1, backendFamilies: BOTH, seeds: 8, gateway: fault.side && 'without ping' },
      ));

  it('stays below the 15 a second at which Cisco shuts a port, when the switch passes nothing for half a second', () => {
    const lan = new Simulation({ seed: 1, nodes: 20, vips: 60 });
    lan.run(40_000);
    lan.record();
    lan.loss = 1;
    lan.run(500);
    lan.loss = 0;
    lan.run(2000);
    for (const node of lan.nodes) expect(mostInOneSecond(arpOf(node)), node.name).to.be.below(15);
  });

  it("never names a node's own address in a probe, while that node is off or when a pool hands the address out", () => {
    const lan = new Simulation({ seed: 1, nodes: 4, vips: 3, backendFamilies: BOTH });
    const [off] = lan.nodes;
    lan.record();
    lan.run(3000);
    off.side = 1;
    lan.assignNew(off.own[0], lan.nodes[1]);
    lan.apiUp = false;
    lan.run(30_000);
    const probes = lan.nodes.flatMap(arpOf).filter(({ kind, address }) => kind === 'question' && !address);
    const own = lan.nodes.flatMap((node) => node.own);
    expect(probes).not.to.have.length(0);
    expect(probes.filter(({ asksFor }) => own.includes(asksFor))).to.deep.equal([]);
    expect(lan.nodes[1].machine.roleOf(off.own[0].text, lan.now)).to.deep.equal({ is: 'blocked', mac: off.mac });
  });

  it("keeps to a pool's rate while 150 addresses are handed out, fail over and are settled again", () => {
    const lan = new Simulation({ seed: 1, nodes: 3, vips: 150, backendFamilies: BOTH, announcementsPerSecond: 8 });
    lan.record();
    lan.run(90_000);
    expect(lan.takes).to.have.length(150);
    const [holder] = lan.nodes;
    const moving = lan.bindings.filter(({ nodes }) => nodes[0] === holder.name);
    holder.side = 1;
    // Eight leave at once, and eight more in each second.
    lan.run(200 + 1050 * Math.ceil(moving.length / 8));
    expect(moving.filter(({ address }) => lan.client.get(address.text) === holder)).to.deep.equal([]);
    holder.side = 0;
    lan.run(30_000);
    expectOneHolder(lan);
    expectClientsRight(lan);
    for (const node of lan.nodes)
      expect(mostInOneSecond(arpOf(node).filter(({ family }) => family === 'IPv4'))).to.be.within(5, 15);
  });

  it('lets every address of a failover past a router that takes ten announcements a second', () => {
    const lan = new Simulation({ seed: 1, nodes: 2, vips: 120 });
    lan.run(40_000);
    const [holder, standby] = lan.nodes;
    const moving = lan.bindings.filter(({ nodes }) => nodes[0] === holder.name);
    holder.side = 1;
    lan.record();
    lan.run(40_000);
    const taken = [];
    for (const frame of standby.sent.filter(({ kind, to }) => kind === 'announcement' && to === BROADCAST_MAC))
      if (frame.at - (taken.at(-10)?.at ?? -Infinity) >= 1000) taken.push(frame);
    expect(new Set(taken.map(({ address }) => address)).size).to.equal(moving.length);
  });
});
