import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { sourcesOfNode, whyClientsAreRefused } from '../../../../operator/core/forwarding/network-policies.ts';
import { PathTrial, PROOF } from '../../../../operator/core/forwarding/path-proof.ts';
import { defaultForwardingOf } from '../../../../operator/core/pools/default-forwarding.ts';
import { randomStream } from '../../../soak/random.ts';

describe("a pool's default mode", () => {
  const annotated = (mode) => ({ annotations: { 'berth.dev/default-forwarding': mode } });
  for (const [title, metadata, status, mode] of [
    ['it is new', {}, undefined, 'Auto'],
    ['an earlier release has written its status', {}, { observedGeneration: 1 }, 'KubeProxy'],
    ['it is restored from a backup, with no status', annotated('KubeProxy'), undefined, 'KubeProxy'],
    ['a rollback has rewritten its status', annotated('Auto'), { observedGeneration: 1 }, 'Auto'],
    ['kubectl replace has removed its annotation', {}, { defaultForwarding: 'Auto' }, 'Auto'],
  ])
    it(`is ${mode} if ${title}`, () => expect(defaultForwardingOf({ metadata, status })).to.equal(mode));
});

describe('the trial of a link', () => {
  /** The verdict after each tick, where `arrives` says whether a question of that kind is answered. */
  function verdictsOf(trial, ticks, arrives) {
    return Array.from({ length: ticks }, () => {
      for (let pairs = trial.tick(); pairs > 0; pairs--)
        for (const kind of ['foreign', 'own']) if (arrives(kind)) trial.hear(kind);
      return trial.isFiltered;
    });
  }

  it('finds a filter within 3 s, and its end within a minute', () => {
    const trial = new PathTrial(false);
    expect(verdictsOf(trial, 3000 / PROOF.tickMs, (kind) => kind === 'own').at(-1)).to.equal(true);
    expect(verdictsOf(trial, 60_000 / PROOF.tickMs, () => true).at(-1)).to.equal(false);
  });

  it('finds none in a month in which 30% of all frames are lost', () => {
    const { between } = randomStream(1, 'loss');
    const ticks = (30 * 86_400_000) / PROOF.tickMs;
    expect(verdictsOf(new PathTrial(false), ticks, () => between(0, 1) < 0.7 * 0.7).includes(true)).to.equal(false);
  });

  for (const before of [false, true])
    it(`stays ${before} while no other agent answers`, () =>
      expect(verdictsOf(new PathTrial(before), 1000, () => false)).not.to.include(!before));
});

describe('a NetworkPolicy', () => {
  const from = (...cidrs) => ({ ingress: [{ from: cidrs.map((cidr) => ({ ipBlock: { cidr } })) }] });
  const NODES = from('192.0.2.8/29');
  for (const [title, specs, isNamed, sourceRanges] of [
    ['admits only the nodes', [NODES], true],
    ["admits only an overlay's addresses of the nodes", [from('10.244.0.0/16')], true],
    ['admits everybody', [from('0.0.0.0/0')], false],
    ['admits some clients and no node', [from('198.51.100.0/24')], false],
    ['has another beside it that admits everybody', [NODES, { ingress: [{}] }], false],
    ['admits all source ranges too', [from('192.0.2.8/29', '198.51.100.0/24')], false, ['198.51.100.0/25']],
    ['selects other pods', [{ ...NODES, podSelector: { matchLabels: { app: 'db' } } }], false],
    ['is about egress', [{ ...NODES, policyTypes: ['Egress'] }], false],
  ]) {
    it(`is ${isNamed ? '' : 'not '}named if it ${title}`, () => {
      const finding = whyClientsAreRefused({
        policies: specs.map((spec, index) => ({ metadata: { name: `policy-${index}` }, spec })),
        pods: [{ app: 'web' }],
        families: ['IPv4'],
        nodeAddresses: sourcesOfNode([parseAddress('192.0.2.11')], ['10.244.1.0/24']),
        sourceRanges,
      });
      expect(!!finding?.message.startsWith('NetworkPolicy policy-0 ')).to.equal(isNamed);
    });
  }
});
