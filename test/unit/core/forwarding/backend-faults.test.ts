import { expect } from 'chai';
import fc from 'fast-check';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { faultOf, leftOutOf } from '../../../../operator/core/forwarding/backend-faults.ts';
import { answeringVerdict, faultyAmong } from '../../../../operator/core/forwarding/faulty-pods.ts';
import { setNameOf } from '../../../../operator/core/podports/pod-sets.ts';

const FAULTS = { '.': undefined, s: 'Silent', r: 'Refusing', n: 'podNetwork' };

/** Each letter is a backend's fault. Returns the same letters, in capitals for those that are left out. */
function leftOut(letters, order = (backends) => backends) {
  const backends = [...letters].map((letter, index) => ({ letter, address: parseAddress(`10.0.0.${index + 1}`) }));
  const out = leftOutOf(order([...backends]), ({ letter }) => FAULTS[letter] && { is: FAULTS[letter] });
  return backends.map((each) => (out.has(each) ? each.letter.toUpperCase() : each.letter)).join('');
}

describe('the backends that are left out', () => {
  for (const [title, expected] of Object.entries({
    'a lone pod stays': 's',
    'one of two goes': '.S',
    'half go if all are silent': 'SSss',
    'one of three goes': 'Ss.',
    'a silent pod goes before one that refuses': 'rS.',
    'all pods of a broken node go, beyond the half': 'NNN.',
    'half of the rest go beside those': 'NNSs',
    'none goes if every node is broken': 'nn',
  }))
    it(title, () => expect(leftOut(expected.toLowerCase())).to.equal(expected));

  it('are the same in any order, and never all', () =>
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...Object.keys(FAULTS)), { minLength: 1, maxLength: 30 }), (letters) => {
        const result = leftOut(letters);
        expect(leftOut(letters, (backends) => backends.reverse())).to.equal(result);
        expect(result).to.match(/[a-z.]/);
        expect(result.replace(/[^SR]/g, '').length).to.be.at.most(letters.length / 2);
      }),
    ));
});

describe("a backend's fault", () => {
  const [pod, host, ipv6] = ['10.0.0.1', '192.0.2.11', 'fd00::1'].map((text) => ({
    address: parseAddress(text),
    port: 80,
  }));

  it('is for one TCP port if the pod is silent', () => {
    const faults = { silentPods: [{ address: '10.0.0.1', port: 80, state: 'Silent' }], hostAddresses: [] };
    const found = [
      faultOf(pod, 'TCP', faults),
      faultOf(pod, 'UDP', faults),
      faultOf({ ...pod, port: 81 }, 'TCP', faults),
    ];
    expect(found).to.deep.equal([{ is: 'Silent' }, undefined, undefined]);
  });

  it("is for one family if the pod network is down, and spares a pod on the host's network", () => {
    const faults = { podNetwork: { IPv4: 'off' }, hostAddresses: ['192.0.2.11'] };
    expect([pod, host, ipv6].map((each) => faultOf(each, 'UDP', faults)?.is)).to.deep.equal([
      'podNetwork',
      undefined,
      undefined,
    ]);
  });

  const pods = [1, 2].map((n) => ({
    name: `web-${n}`,
    address: `10.0.0.${n}`,
    node: `n${n}`,
    ports: [{ port: 8081 }],
  }));
  const silent = (state) => (node) => ({
    silentPods: [{ address: `10.0.0.${node[1]}`, port: 8081, state }],
    hostAddresses: [],
  });
  for (const [faultsOn, message] of [
    [() => undefined, undefined],
    [silent('Refusing'), 'the pods refuse port 8081'],
    [(node) => (node === 'n2' ? silent('Silent')(node) : undefined), 'pod web-2 on n2 does not answer on port 8081'],
    [
      (node) => (node === 'n2' ? { podNetwork: { IPv4: 'x is 0' }, hostAddresses: [] } : silent('Refusing')(node)),
      'no packet reaches the pods on n2, as x is 0 there, pod web-1 on n1 refuses port 8081',
    ],
  ])
    it(`is told as: ${message ?? 'nothing'}`, () =>
      expect(answeringVerdict(faultyAmong(pods, faultsOn), pods)?.message).to.equal(message));
});

describe("the name of a pod's set", () => {
  for (const [kind, owner, expected, labels] of [
    ['ReplicaSet', 'arena-7d9f8b6c5d', 'arena'],
    ['ReplicaSet', 'arena-europe', 'arena-europe'],
    ['StatefulSet', 'lobby-bcdfg', 'lobby-bcdfg'],
    ['GameServer', 'simple-fleet-x7k2p-9zq4m', 'simple-fleet'],
    ['StatefulSet', 'inner', 'minecraft', { 'game.kruise.io/owner-gss': 'minecraft' }],
    [undefined, undefined, undefined],
  ])
    it(`is ${expected} under ${kind} ${owner}`, () => {
      const ownerReferences = kind && [{ kind, name: owner, controller: true }];
      expect(setNameOf({ metadata: { labels, ownerReferences } })).to.equal(expected);
    });
});
