import { expect } from 'chai';
import fc from 'fast-check';
import { layOut } from '../../../../operator/core/records/pages.ts';

const entry = (number, bytes = 0) => ({ claim: `ns/${number}`, accepted: 'x'.repeat(bytes) });
const many = (count) => Array.from({ length: count }, (_, number) => entry(number));
const sizesOf = (layout) => Object.fromEntries([...layout].map(([number, { length }]) => [number, length]));

describe("an address's entries", () => {
  for (const [title, entries, isForPods, expected] of [
    ['of a few Services are in the VipBinding', many(3), false, { 0: 3 }],
    ['of pods are in pages of 250', many(600), true, { 1: 250, 2: 250, 3: 100 }],
    ['that are large get a page each', [entry(1), entry(2, 500_000), entry(3, 500_000)], false, { 0: 1, 1: 1, 2: 1 }],
  ])
    it(title, () => expect(sizesOf(layOut(entries, new Map(), isForPods))).to.deep.equal(expected));

  it('stay in their page when others leave, and a newcomer fills the gap', () => {
    const stored = layOut(many(300), new Map(), true);
    const next = layOut([...many(300).slice(1), entry('new')], stored, true);
    expect([next.get(2), next.get(1).at(-1)]).to.deep.equal([stored.get(2), entry('new')]);
  });

  it('are each in one object that etcd can store, and never move to the VipBinding, whatever their history', () => {
    const sizes = fc.dictionary(fc.nat(12).map(String), fc.constantFrom(0, 40_000, 200_000, 700_000));
    const check = (history) => {
      let stored = new Map();
      for (const step of history) {
        const entries = Object.entries(step).map(([number, bytes]) => entry(number, bytes));
        const layout = layOut(entries, stored, false);
        const inPages = [...stored].flatMap(([number, page]) => (number > 0 ? page.map(({ claim }) => claim) : []));
        expect([...layout.values()].flat()).to.have.members(entries);
        expect((layout.get(0) ?? []).filter(({ claim }) => inPages.includes(claim))).to.have.length(0);
        for (const page of layout.values()) expect(JSON.stringify(page).length).to.be.below(800_000);
        stored = layout;
      }
    };
    fc.assert(fc.property(fc.array(sizes, { maxLength: 4 }), check), { seed: 1, numRuns: 30 });
  });
});
