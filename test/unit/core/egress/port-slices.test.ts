import { expect } from 'chai';
import { assignSlices } from '../../../../operator/core/egress/port-slices.ts';

const assign = (before, nodes, { taken = [], gone } = {}) =>
  assignSlices(before, { nodes, taken, viaOf: (node) => (node === gone ? undefined : `via-${node}`) });
const portsOf = (slices) => Object.fromEntries(slices.map(({ node, firstPort }) => [node, firstPort]));

const THREE = { n1: 59_392, n2: 58_368, n3: 57_344 };

describe('the source ports of an address', () => {
  const three = assign([], ['n1', 'n2', 'n3']);

  for (const [title, nodes, changes, expected] of [
    ['stay with their nodes when another comes', ['n0', 'n1', 'n2', 'n3'], {}, { ...THREE, n0: 56_320 }],
    ['stay with a node that has no pod at present', ['n3'], {}, THREE],
    ['give way to a listener', ['n1', 'n2', 'n3'], { taken: [80, 58_400, 56_320] }, { ...THREE, n2: 55_296 }],
    ['pass from a node that has left to a new one', ['n4'], { gone: 'n1' }, { n2: 58_368, n3: 57_344, n4: 59_392 }],
  ]) {
    it(title, () => {
      expect(portsOf(assign(three, nodes, changes))).to.deep.equal(expected);
    });
  }

  it("serve 58 nodes, and take an idle node's ports only for the last ones", () => {
    const many = Array.from({ length: 70 }, (_, index) => `m${index}`);
    expect(portsOf(assign(three, many.slice(0, 55)))).to.include(portsOf(three));
    const full = portsOf(assign(three, ['n2', ...many]));
    expect([new Set(Object.values(full)).size, full.n1, full.n2]).to.deep.equal([58, undefined, 58_368]);
    expect(Math.min(...Object.values(full))).to.equal(1024);
  });
});
