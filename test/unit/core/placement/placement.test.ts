import { expect } from 'chai';
import { fellSilentTogether } from '../../../../operator/core/placement/node-conditions.ts';
import { parseAddress, parsePrefixed } from '../../../../operator/api/values/address.ts';
import { place } from '../../../../operator/core/placement/placement.ts';
import { routeToPod, whyNoHandover } from '../../../../operator/core/forwarding/pod-forwarding.ts';

const address = parseAddress('192.0.2.100');
const EXCLUDED = { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': '' } };
const DRAINED = { labels: { 'berth.dev/drained': 'true' } };
const EDGE = { labels: { edge: 'true' } };
const PREFERS_EDGE = { preferredNodes: [{ weight: 10, selector: { matchLabels: EDGE.labels } }] };
const NEW = { nodes: [], reported: undefined };
const link = (more = {}) => ({
  links: [{ name: 'eth0', carrier: true, addresses: [parsePrefixed('192.0.2.11/24')], gateways: [], ...more }],
});
const node = (name, more) => ({ name, labels: {}, agent: 'live', ...link(), ...more });
const local = (ready, terminating = [], guest = false) => ({ ready, terminating, guest });
const UNREPORTED = { agent: 'presumed', unreported: true, links: [] };
const ON_A = { nodes: ['a', 'b', 'c'], epoch: 1, reported: { node: 'a', epoch: 1 } };

describe('placement', () => {
  for (const [title, { nodes = {}, needs = {}, current = {} }, expected] of [
    ['changes nothing without a cause', {}, 'a,b,c 1 Placed'],
    ['gives a new address to the least loaded node', { current: { nodes: [], reported: undefined } }, 'd,a,b 1 Placed'],
    [
      'follows a failover, and does not fail back',
      { current: { reported: { node: 'b', epoch: 1 } } },
      'b,c,d 1 Placed Failover',
    ],
    [
      'ignores a report from before a planned move',
      { current: { reported: { node: 'b', epoch: 0 } } },
      'a,b,c 1 Placed',
    ],
    [
      'leaves a node whose HAProxy is down for the first standby',
      { needs: { proxied: true }, nodes: { c: { proxy: true }, d: { proxy: true } } },
      'c,d 2 Placed NodeIneligible',
    ],
    ['leaves a drained node for the least loaded one', { nodes: { a: DRAINED } }, 'd,b,c 2 Placed NodeIneligible'],
    [
      'stays on a drained node that alone has an endpoint',
      { nodes: { a: DRAINED }, needs: { local: [local(['a'])] } },
      'a 1 Placed',
    ],
    ['leaves a node that shuts down', { nodes: { a: { shuttingDown: true } } }, 'd,b,c 2 Placed NodeIneligible'],
    ['has no node stand by that shuts down', { nodes: { b: { shuttingDown: true } } }, 'a,c,d 1 Placed'],
    ['stays on a cordoned node', { nodes: { a: { lastChoice: true } } }, 'a,b,c 1 Placed'],
    [
      'gives no new address to a cordoned node, even a preferred one',
      { current: NEW, nodes: { d: { lastChoice: true, ...EDGE }, c: EDGE }, needs: PREFERS_EDGE },
      'c,d,a 1 Placed',
    ],
    [
      'has preferred nodes stand by, and moves nothing for them',
      { nodes: { d: EDGE }, needs: PREFERS_EDGE },
      'a,d,b 1 Placed',
    ],
    [
      'keeps to its nodes once its pool is gone',
      { needs: { confinedTo: ['a', 'b', 'c'] }, current: { moveTo: 'd' } },
      'a,b,c 1 Placed MoveRefused',
    ],
    ['stays when HAProxy is down everywhere', { needs: { proxied: true } }, 'a,b,c 1 Placed'],
    ['moves on request', { current: { moveTo: 'c' } }, 'c,d,a 2 Placed MoveRequested'],
    [
      'refuses a move to an ineligible node',
      { current: { moveTo: 'c' }, nodes: { c: EXCLUDED } },
      'a,b,d 1 Placed MoveRefused',
    ],
    [
      'goes to the first standby when the agent is gone',
      { nodes: { a: { agent: 'gone' } } },
      'b,c,d 2 Placed NodeIneligible',
    ],
    [
      'goes to the first standby when the carrier is lost',
      { nodes: { a: link({ carrier: false }) } },
      'b,c,d 2 Placed NodeIneligible',
    ],
    [
      'goes to the first standby when the guard cannot be installed',
      { nodes: { a: { kernel: { guard: { IPv4: 'no' } } } } },
      'b,c,d 2 Placed NodeIneligible',
    ],
    [
      "stays when only the other family's guard fails",
      { nodes: { a: { kernel: { guard: { IPv6: 'no' } } } } },
      'a,b,c 1 Placed',
    ],
    [
      'leaves its role to a node whose Lease a new leader has not found',
      { needs: { proxied: true }, nodes: { a: UNREPORTED, b: { proxy: true }, c: UNREPORTED, d: UNREPORTED } },
      'a,b,c 1 Placed',
    ],
    [
      'keeps a pinned address on a node without a network',
      { needs: { pin: 'a' }, nodes: { a: { networkUnavailable: true } } },
      'a 1 Placed',
    ],
    ['drains an excluded node to the least loaded', { nodes: { a: EXCLUDED } }, 'd,b,c 2 Placed NodeIneligible'],
    [
      'ignores the label when every node has it',
      { nodes: { a: EXCLUDED, b: EXCLUDED, c: EXCLUDED, d: EXCLUDED } },
      'a,b,c 1 AllNodesExcluded',
    ],
    [
      'skips a node that is not on the subnet',
      { nodes: { b: link({ addresses: [parsePrefixed('10.0.0.1/24')] }) } },
      'a,c,d 1 Placed',
    ],
    [
      'gives a presumed agent its old role and no new one',
      { nodes: { a: { agent: 'presumed' }, b: { agent: 'gone' }, d: { agent: 'presumed' } } },
      'a,c 1 Placed',
    ],
    [
      'withdraws nothing when every Lease lapses',
      { nodes: Object.fromEntries(['a', 'b', 'c', 'd'].map((name) => [name, { agent: 'gone' }])) },
      'a,b,c 1 NoEligibleNode',
    ],
    [
      "withdraws from nodes that the pool's selector forbids",
      { needs: { nodeSelector: { matchLabels: { edge: 'yes' } } } },
      ' 1 NoEligibleNode',
    ],
    ['gives a pinned address no standby', { needs: { pin: 'a' } }, 'a 1 Placed'],
    ['keeps serving when the pin names no node', { needs: { pin: 'typo' } }, 'a 1 PinUnavailable'],
    ['follows local endpoints', { needs: { local: [local(['c'], ['a'])] } }, 'c 2 Placed NodeIneligible'],
    [
      'takes terminating endpoints as a last resort',
      { needs: { local: [local([], ['b'])] } },
      'b 2 Placed NodeIneligible',
    ],
    ['stays when there is no endpoint at all', { needs: { local: [local([])] } }, 'a,b,c 1 Placed'],
    ['suits all sharers', { needs: { local: [local(['a', 'c']), local(['b', 'c'])] } }, 'c 2 Placed NodeIneligible'],
    ['suits the senior when it cannot suit both', { needs: { local: [local(['a']), local(['b'])] } }, 'a 1 Placed'],
    ['is not moved by a sharer from another namespace', { needs: { local: [local(['c'], [], true)] } }, 'a,c 1 Placed'],
  ]) {
    it(title, () => {
      const candidates = ['a', 'b', 'c', 'd'].map((name) => node(name, nodes[name]));
      const result = place({ address, local: [], ...needs }, { ...ON_A, ...current }, candidates, (name) =>
        name === 'd' ? 0 : 5,
      );
      expect(
        [result.nodes.join(), result.epoch, result.verdict.reason, ...result.news.map(({ reason }) => reason)].join(
          ' ',
        ),
      ).to.equal(expected);
    });
  }
});

describe('a node whose agent has not renewed its Lease of 30 s', () => {
  const lease = (seconds) => ({
    spec: { leaseDurationSeconds: 30, renewTime: new Date(seconds * 1000).toISOString() },
  });
  for (const [title, kubelet, expected] of [
    ['is cut off if its kubelet stopped just before', lease(91), true],
    ['is cut off if its kubelet stopped within one renewal', lease(110), true],
    ['is in touch if its kubelet went on', lease(120), false],
    ['is not known to be cut off without a Lease of its kubelet', undefined, false],
  ])
    it(title, () => expect(fellSilentTogether(lease(100), kubelet)).to.equal(expected));
});

describe('the way to a pod', () => {
  const pod = (phase = 'Running') => ({ spec: { nodeName: 'a' }, status: { phase, podIPs: [{ ip: '10.244.1.5' }] } });
  it('stays direct while the whole node is out of touch, but does not become so', () => {
    const modeAfter = (mode, isCutOff) =>
      routeToPod(pod(), [{ address }], node('a', { agent: 'gone', isCutOff }), { mode }).forwarding.mode;
    expect([modeAfter('Direct', true), modeAfter('Direct', false), modeAfter('NAT', true)]).to.deep.equal([
      'Direct',
      'NAT',
      'NAT',
    ]);
  });

  for (const [podForwarding, more, mode, reason] of [
    ['Auto', {}, 'Direct', "on the address's segment"],
    ['NAT', {}, 'NAT', 'podForwarding: NAT'],
    ['Auto', { agent: 'gone' }, 'NAT', 'no live agent'],
    ['Auto', link({ addresses: [parsePrefixed('10.0.0.1/24')] }), 'NAT', 'not on the segment'],
    ['Auto', link({ noDirect: 'runs Cilium' }), 'NAT', 'runs Cilium'],
    ['Direct', link({ noDirect: 'runs Cilium' }), 'Direct', 'segment'],
  ]) {
    it(`is ${mode} under ${podForwarding}: ${reason}`, () => {
      const { forwarding, backends } = routeToPod(
        pod(),
        [{ address, pool: { name: 'p', spec: { podForwarding } } }],
        node('a', more),
      );
      expect([forwarding.mode, backends[0].via]).to.deep.equal([mode, mode === 'Direct' ? '192.0.2.11' : undefined]);
      expect(forwarding.reason).to.contain(reason);
    });
  }

  const GAP = { kernel: { handover: { IPv4: 'no nft_dup' } } };
  for (const [title, more, spec, mode] of [
    ['that may hold the address', {}, {}, 'NAT'],
    ['that is away for now', { agent: 'gone', ...link({ carrier: false }) }, {}, 'NAT'],
    ['that is excluded', EXCLUDED, {}, 'Direct'],
    ['that the pool does not select', {}, { nodeSelector: { matchLabels: { edge: 'yes' } } }, 'Direct'],
    ['of a pool that insists', {}, { podForwarding: 'Direct' }, 'Direct'],
  ]) {
    it(`is ${mode} with no handover on a node ${title}`, () => {
      const vip = { address, pool: { name: 'p', spec } };
      const noHandover = whyNoHandover(vip, ['a'], [node('a'), node('b', { ...GAP, ...more })]);
      expect(routeToPod(pod(), [{ ...vip, noHandover }], node('a')).forwarding.mode).to.equal(mode);
    });
  }

  it('does not lead to a finished pod', () =>
    expect(routeToPod(pod('Succeeded'), [{ address }], node('a')).backends).to.deep.equal([]));
});
