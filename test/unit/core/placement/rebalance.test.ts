import { expect } from 'chai';
import fc from 'fast-check';
import { parseAddress, parsePrefixed } from '../../../../operator/api/values/address.ts';
import { place } from '../../../../operator/core/placement/placement.ts';
import { planRebalance } from '../../../../operator/core/placement/rebalance.ts';

const namesOf = (length) => Array.from({ length }, (_, index) => `n${index}`);
const heldBy = (holders, nodes) =>
  holders.map((holder, index) => ({
    address: `${index}`,
    holder,
    targets: nodes.filter((node) => node !== holder),
    endsConnections: true,
  }));
const loadsOf = (holders, nodes) => nodes.map((node) => holders.filter((holder) => holder === node).length);
const after = (holders, moves) =>
  Object.assign([...holders], Object.fromEntries(moves.map(({ address, to }) => [address, to])));

describe('rebalancing', () => {
  it('evens out any spread with the fewest moves', () =>
    fc.assert(
      fc.property(fc.array(fc.nat(30), { minLength: 1, maxLength: 8 }), (loads) => {
        const nodes = namesOf(loads.length);
        const holders = nodes.flatMap((node, index) => Array(loads[index]).fill(node));
        const moves = planRebalance(heldBy(holders, nodes));
        const even = loadsOf(after(holders, moves), nodes);
        expect(Math.max(...even) - Math.min(...even)).to.be.at.most(1);
        const shareOf = (rank) =>
          Math.floor(holders.length / nodes.length) + Number(rank < holders.length % nodes.length);
        const excess = loads.toSorted((a, b) => b - a).map((load, rank) => Math.max(0, load - shareOf(rank)));
        expect(moves).to.have.length(excess.reduce((sum, each) => sum + each));
      }),
    ));

  it('moves first what ends no connection, and what cannot move not at all', () => {
    const held = heldBy(['n0', 'n0', 'n0', 'n0'], namesOf(2));
    Object.assign(held[0], { endsConnections: false });
    Object.assign(held[3], { endsConnections: false, targets: [] });
    expect(planRebalance(held).map(({ address }) => address)).to.deep.equal(['0', '2']);
  });

  it('brings an address to a preferred node, however full that is', () => {
    const [first, ...others] = heldBy(['n0', 'n1', 'n1'], namesOf(2));
    const moves = planRebalance([{ ...first, isMisplaced: true }, ...others.map((each) => ({ ...each, targets: [] }))]);
    expect(moves.map(({ to }) => to)).to.deep.equal(['n1']);
  });

  for (const [how, absence, mostOnOneNode] of [
    ['drained', { labels: { 'berth.dev/drained': 'true' } }, 125],
    ['rebooted with no warning', { agent: 'gone' }, 1000],
  ]) {
    it(`spreads 1,000 addresses again after each of ten nodes was ${how}`, () => {
      const nodes = namesOf(10);
      const links = [{ name: 'eth0', carrier: true, addresses: [parsePrefixed('192.0.2.11/24')], gateways: [] }];
      const needs = { address: parseAddress('192.0.2.100'), local: [] };
      const placements = Array.from({ length: 1000 }, () => ({ nodes: [], epoch: 0 }));
      const loads = {};
      for (const away of [undefined, ...nodes]) {
        const members = nodes.map((name) => ({
          name,
          labels: {},
          agent: 'live',
          links,
          ...(name === away && absence),
        }));
        for (const [index, before] of placements.entries()) {
          placements[index] = place(needs, before, members, (node) => loads[node] ?? 0);
          loads[before.nodes[0]]--;
          loads[placements[index].nodes[0]] = (loads[placements[index].nodes[0]] ?? 0) + 1;
        }
      }
      const holders = placements.map((each) => each.nodes[0]);
      expect(Math.max(...loadsOf(holders, nodes))).to.be.at.most(mostOnOneNode);
      expect(loadsOf(after(holders, planRebalance(heldBy(holders, nodes))), nodes)).to.deep.equal(Array(10).fill(100));
    });
  }
});
