import { expect } from 'chai';
import { BROADCAST_MAC } from '../../../../operator/core/l2/types.ts';
import { arpOf, mostInOneSecond, names } from './scenario.ts';
import { Simulation } from './simulation.ts';

/** Nodes that hold no address, and only watch each other. */
function startLan(nodes, { prepare, ...options } = {}) {
  const lan = new Simulation({ seed: 1, nodes, vips: 0, backendFamilies: ['IPv4'], ...options });
  prepare?.(lan);
  lan.run(2000);
  return lan;
}

/** The different lists of evicted nodes that these nodes have. */
const viewsOf = (nodes) => [...new Set(nodes.map(({ evicted }) => [...evicted].sort().join()))];

describe('the watch over backend nodes', () => {
  const faults = ['side', 'dropsIp', 'lacksRules', 'forwardingOff', 'deaf', 'mute'];
  for (const [count, gateway] of [
    [2, true],
    [3, false],
    [100, true],
  ])
    for (const fault of count < 100 ? faults : ['dropsIp'])
      it(`lets each of ${count} nodes evict one within 250 ms, and take it back, for ${fault}`, () => {
        const lan = startLan(count, { gateway });
        const [dead, ...living] = lan.nodes;
        dead[fault] = 1;
        lan.run(250);
        expect(viewsOf(living)).to.deep.equal([dead.name]);
        lan.run(5000);
        expect(viewsOf(living)).to.deep.equal([dead.name]);
        expect(viewsOf([dead]), 'a node that has a fault itself').to.deep.equal(['']);
        dead[fault] = 0;
        lan.run(150);
        expect(viewsOf(lan.nodes)).to.deep.equal(['']);
      });

  it('evicts a dead node in both families as soon as in one', () => {
    for (let phase = 0; phase < 100; phase += 7) {
      const lan = startLan(2, { backendFamilies: ['IPv4', 'IPv6'] });
      lan.run(phase);
      lan.nodes[0].side = 1;
      lan.run(170);
      expect(lan.evictions).to.have.length(2);
    }
  });

  it('finds a whole rack, and its return', () => {
    const lan = startLan(60);
    const rack = lan.nodes.slice(10, 30);
    for (const node of rack) node.side = 1;
    lan.run(450);
    const living = lan.nodes.filter(({ side }) => side === 0);
    expect(viewsOf(living)).to.deep.equal([names(rack).join()]);
    lan.run(2000);
    for (const node of rack) node.side = 0;
    lan.run(150);
    expect(viewsOf(living)).to.deep.equal(['']);
  });

  it('costs a node three heartbeats a beat at any size, in one family or both', () => {
    const lan = startLan(100, { backendFamilies: ['IPv4', 'IPv6'] });
    lan.record();
    lan.run(1000);
    expect(lan.nodes[0].sent.filter(({ kind }) => kind === 'heartbeat').length / 20).to.be.within(3, 3.5);
  });

  it("spares a node that returns to a large cluster the other nodes' first contact", () => {
    const lan = startLan(100);
    const [node] = lan.nodes;
    node.side = 1;
    lan.run(3000);
    node.neighbours.clear();
    node.side = 0;
    lan.record();
    lan.run(3000);
    expect(mostInOneSecond(arpOf(node))).to.be.at.most(10);
  });

  it('tells an agent that starts later of a node that is dead already', () => {
    const lan = startLan(30);
    const [dead, late] = [lan.nodes[0], lan.nodes[15]];
    dead.side = 1;
    lan.run(3000);
    lan.startAgent(late);
    lan.run(1200);
    expect(viewsOf([late])).to.deep.equal([dead.name]);
  });

  it('calls on the others by broadcast, which a link that filters IPv6 multicast passes', () => {
    const lan = startLan(30, { backendFamilies: ['IPv6'] });
    const [dead, ...living] = lan.nodes;
    lan.record();
    dead.side = 1;
    lan.run(250);
    expect(viewsOf(living)).to.deep.equal([dead.name]);
    const findings = living.flatMap(({ sent }) => sent.filter(({ finding }) => finding));
    expect([...new Set(findings.map(({ to }) => to))]).to.deep.equal([BROADCAST_MAC]);
  });

  it('leaves a node in service that only one watcher cannot reach', () => {
    const lan = startLan(10);
    const [watcher, node, ...others] = lan.nodes;
    lan.filter = (_, from, to) => from === watcher && to === node;
    lan.run(5000);
    expect([viewsOf([watcher]), viewsOf(others)]).to.deep.equal([[node.name], ['']]);
  });

  it('evicts nobody in ten minutes with 5% of frames lost', () => {
    const lan = startLan(4);
    lan.loss = 0.05;
    lan.run(600_000);
    expect(lan.evictions).to.have.length(0);
  });

  it('evicts nobody in ten minutes while one node loses 30% of its frames', () => {
    const lan = startLan(4);
    lan.nodes[0].loss = 0.3;
    lan.run(600_000);
    expect(lan.evictions).to.have.length(0);
  });

  it('evicts nobody while agents are stalled or gone, or all ports pause', () => {
    const lan = startLan(5);
    lan.nodes[0].pausedUntil = lan.now + 5000;
    lan.stopAgent(lan.nodes[1]);
    lan.run(6000);
    for (const node of lan.nodes) node.portPausedUntil = lan.now + 700;
    lan.run(3000);
    expect(lan.evictions).to.have.length(0);
  });

  it('watches by slow ARP where heartbeats are filtered, and says so', () => {
    const lan = startLan(3, { prepare: (each) => (each.filter = ({ kind }) => kind === 'heartbeat') });
    const [dead, ...living] = lan.nodes;
    lan.run(20_000);
    expect(lan.evictions).to.have.length(0);
    expect(dead.machine.arpOnly(lan.now)).to.deep.equal(names(living));
    dead.side = 1;
    lan.run(8000);
    expect(viewsOf(living)).to.deep.equal([dead.name]);
    dead.side = 0;
    lan.run(5000);
    expect(viewsOf(lan.nodes)).to.deep.equal(['']);
  });

  it('keeps a node evicted that is back with no rules, through a restart of its watcher', () => {
    const lan = startLan(3);
    const [node, ...watchers] = lan.nodes;
    lan.stopAgent(node);
    node.lacksRules = true;
    for (const watcher of watchers) lan.startAgent(watcher);
    lan.run(250);
    expect(viewsOf(watchers)).to.deep.equal([node.name]);
  });

  it('follows a new MAC that no API server has told of', () => {
    const lan = startLan(3);
    const [node, ...others] = lan.nodes;
    lan.unplug(node);
    lan.plug(Object.assign(node, { mac: 'another' }));
    lan.reconfigure(node);
    lan.run(1000);
    expect([lan.evictions, viewsOf(others)]).to.deep.equal([[], ['']]);
  });

  it('ends the eviction of a node that has left the cluster', () => {
    const lan = startLan(3);
    const [dead, watcher, other] = lan.nodes;
    dead.side = 1;
    lan.run(500);
    lan.reconfigure(watcher, [other]);
    lan.run(10);
    expect(viewsOf([watcher, other])).to.deep.equal(['', dead.name]);
  });
});
