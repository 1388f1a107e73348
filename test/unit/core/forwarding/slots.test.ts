import { expect } from 'chai';
import fc from 'fast-check';
import { assignSlots, bucketOf, BUCKETS, Ranking, slotsTakenBy } from '../../../../operator/core/forwarding/slots.ts';

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 100) };
const ranking = new Ranking();
const check = (...args) => fc.assert(fc.property(...args), RUNS);

const node = (names, weight = fc.integer({ min: 1, max: 8 })) =>
  fc.record({ name: fc.nat(names).map((number) => `node-${number}`), weight, isDown: fc.constant(false) });
const distinct = (each, minLength, maxLength) =>
  fc.uniqueArray(each, { selector: ({ name }) => name, minLength, maxLength });
const nodes = distinct(node(9999), 2, 24);
const total = (list) => list.reduce((sum, { weight }) => sum + weight, 0);
const shareOf = (slots, name) => slots.filter((owner) => owner === name).length / slots.length;

/** The share of all hashes that two assignments send to different nodes. */
function moved(before, after) {
  const length = Math.max(before.length, after.length);
  const at = (slots, index) => slots[Math.floor((index * slots.length) / length)];
  return Array.from({ length }).filter((_, index) => at(before, index) !== at(after, index)).length / length;
}

/** The nodes that a packet visits, if each goes by a view of its own and none keeps it. */
function walk(bucket, entryView, viewOf) {
  const path = [];
  for (
    let at = ranking.hops(entryView).get(bucket);
    at && path.length < 100;
    at = ranking.hops(viewOf(at), at).get(bucket)
  )
    path.push(at);
  return path;
}

describe("a direct Service's slots", () => {
  it('give each pod its share, to within an eighth', () =>
    check(nodes, (list) => {
      const slots = assignSlots(list, ranking);
      for (const { name, weight } of list)
        expect((shareOf(slots, name) * total(list)) / weight).to.be.within(7 / 8, 9 / 8);
    }));

  it('do so on 200 nodes too', () => {
    const list = Array.from({ length: 200 }, (_, index) => ({ name: `node-${index}`, weight: 1 + (index % 2) }));
    const slots = assignSlots(list, ranking);
    for (const { name, weight } of list) expect((shareOf(slots, name) * 300) / weight).to.be.within(7 / 8, 9 / 8);
  });

  it('do not depend on the order of the list, or on nodes without a ready pod', () =>
    check(nodes, (list) => {
      const others = [{ name: 'draining', weight: 0 }, ...list.toReversed()];
      expect(assignSlots(others, ranking)).to.deep.equal(assignSlots(list, ranking));
    }));

  it("move only an evicted node's, and share those by weight", () =>
    check(nodes, ([gone, ...rest]) => {
      const before = assignSlots([gone, ...rest], ranking);
      const after = assignSlots([{ ...gone, isDown: true }, ...rest], ranking);
      expect(before.map((owner, slot) => (owner === gone.name ? after[slot] : owner))).to.deep.equal(after);
      for (const { name, weight } of rest)
        expect(shareOf(after, name)).to.be.closeTo(weight / total(rest), 2 / after.length);
    }));

  it('move little more than the share of a pod that is added', () =>
    check(nodes, ([grown, ...rest]) => {
      const [before, after] = [grown.weight - 1, grown.weight].map((weight) =>
        assignSlots([{ ...grown, weight }, ...rest], ranking),
      );
      expect(moved(before, after)).to.be.below(1 / total([grown, ...rest]) + 0.15);
    }));

  it('mostly belong to the first node of their bucket, if the weights are equal', () =>
    check(distinct(node(9999, fc.constant(1)), 2, 8), (list) => {
      const [slots, first] = [assignSlots(list, ranking), ranking.hops(list)];
      const direct = slots.filter((owner, slot) => owner === first.get(bucketOf(slot, slots.length)));
      expect(direct.length / slots.length).to.be.above(0.8);
    }));
});

describe('the search for a connection', () => {
  const view = distinct(
    fc.tuple(node(7, fc.nat(5)), fc.boolean()).map(([each, isDown]) => ({ ...each, isDown })),
    0,
    8,
  );
  const bucket = fc.nat(BUCKETS - 1);
  const views = fc.array(view, { minLength: 9, maxLength: 9 });
  const numberOf = (name) => Number(name.slice('node-'.length));

  it('never visits a node twice, however the nodes disagree', () =>
    check(bucket, views, (at, all) => {
      const path = walk(at, all[8], (name) => all[numberOf(name)]);
      expect(new Set(path).size).to.equal(path.length);
    }));

  it('reaches every node that all know of, whatever else they disagree on', () =>
    check(bucket, views, (at, all) => {
      const knowing = (list) => [...list, { name: 'owner', weight: 0 }];
      expect(walk(at, knowing(all[8]), (name) => knowing(all[numberOf(name)] ?? []))).to.include('owner');
    }));

  it('ends at the owner of its slot for a new connection', () =>
    check(distinct(node(9999), 2, 8), fc.nat(), (list, number) => {
      const slots = assignSlots(list, ranking);
      const slot = number % slots.length;
      const path = walk(bucketOf(slot, slots.length), list, () => list);
      expect(path.find((name) => slotsTakenBy(name, slots, ranking).includes(slot))).to.equal(slots[slot]);
    }));
});
