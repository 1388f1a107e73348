import { expect } from 'chai';
import fc from 'fast-check';
import { LIMITS } from '../../../../operator/api/limits.ts';
import { planDenyPages } from '../../../../operator/core/pools/deny-lists.ts';

const hosts = (count, first = 0) =>
  Array.from({ length: count }, (_, index) =>
    [11, (first + index) >> 16, ((first + index) >> 8) & 255, (first + index) & 255].join('.'),
  );
const listOf = (text) => ({ data: { list: text } });

/** Plans from the pages of an earlier plan. */
function plan(spec, configMaps, before) {
  const stored = [...(before?.pages ?? [])].map(([name, page]) => ({
    metadata: { name },
    spec: structuredClone(page),
  }));
  const result = planDenyPages({ name: 'lan', spec }, stored, (name) => configMaps[name]);
  return { ...result, ranges: [...result.pages.values()].flatMap(({ ranges }) => ranges) };
}
const FEED = { deniedRangesFrom: ['feed'] };

describe("a pool's deny lists", () => {
  const text = '# A feed, by Zoë\n192.0.2.0/24 ; SBL1\n\n  2001:db8::/32\t# why\n198.51.100.7\n192.0.2.0/24\n';
  const binary = (bytes) => ({ binaryData: { list: bytes.toString('base64') } });
  for (const [form, configMap] of Object.entries({
    'comments, blanks and repeats': listOf(text),
    'Windows line ends and a byte order mark': listOf(`\ufeff${text.replaceAll('\n', '\r\n')}`),
    'UTF-16': binary(Buffer.from(`\ufeff${text}`, 'utf16le')),
    'Latin-1': binary(Buffer.from(text, 'latin1')),
    'several keys': { data: { a: '192.0.2.0/24', b: '2001:db8::/32\n198.51.100.7' } },
  }))
    it(`are read with ${form}`, () => {
      const { ranges, errors } = plan(FEED, { feed: configMap });
      expect([ranges, errors]).to.deep.equal([['192.0.2.0/24', '2001:db8::/32', '198.51.100.7'], []]);
    });

  for (const [fault, spec, configMaps, error] of [
    [
      'a bad line',
      FEED,
      { feed: listOf('10.0.0.0/8\n<html>') },
      'ConfigMap "feed": list, line 2: "<html>" is not a CIDR',
    ],
    ['a deletion', FEED, {}, 'ConfigMap "feed": it is not in'],
    ['a successor that is missing', { deniedRangesFrom: ['next'] }, {}, 'ConfigMap "next"'],
    ['too many entries', FEED, { feed: listOf(hosts(LIMITS.deniedPrefixes + 1).join('\n')) }, 'more than 250000'],
  ])
    it(`keep what was last read through ${fault}`, () => {
      const { ranges, errors } = plan(spec, configMaps, plan(FEED, { feed: listOf('192.0.2.1') }));
      expect(ranges).to.deep.equal(['192.0.2.1']);
      expect(errors.join()).to.contain(error);
    });

  it('keep the last good deniedRanges, and follow the other lists meanwhile', () => {
    const before = plan({ deniedRanges: ['192.0.2.1'] }, {});
    const now = plan({ deniedRanges: ['192.0.2.2', 'oops'], ...FEED }, { feed: listOf('192.0.2.3') }, before);
    expect(now.ranges).to.deep.equal(['192.0.2.1', '192.0.2.3']);
    expect(plan({}, {}, now).pages.size).to.equal(0);
  });

  it('have each entry once, and never move it to another page', () => {
    const lists = fc.tuple(fc.nat(3000), fc.nat(3000)).map(([count, first]) => hosts(count, first));
    const pageOf = ({ pages }) =>
      new Map([...pages].flatMap(([name, { ranges }]) => ranges.map((each) => [each, name])));
    const property = fc.property(lists, lists, (first, second) => {
      const before = plan(FEED, { feed: listOf(first.join('\n')) });
      const now = plan(FEED, { feed: listOf(second.join('\n')) }, before);
      expect(now.ranges.sort().join()).to.equal(second.sort().join());
      const earlier = pageOf(before);
      expect([...pageOf(now)].filter(([entry, name]) => (earlier.get(entry) ?? name) !== name)).to.deep.equal([]);
      expect([...now.pages.values()].every(({ ranges }) => ranges.length <= 1000)).to.equal(true);
    });
    fc.assert(property, { numRuns: 20 });
  });
});
