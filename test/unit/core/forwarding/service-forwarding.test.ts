import { expect } from 'chai';
import { parseAddress, parsePrefixed } from '../../../../operator/api/values/address.ts';
import { routeToService } from '../../../../operator/core/forwarding/service-forwarding.ts';

const node = (number, more = {}, link = {}) => ({
  name: `n${number}`,
  labels: {},
  agent: 'live',
  links: [{ name: 'eth0', carrier: true, addresses: [parsePrefixed(`192.0.2.1${number}/24`)], gateways: [], ...link }],
  ...more,
});
const pod = (number, state) => ({ address: `10.244.${number}.5`, node: `n${number}`, state });
const second = (more, link) => ({ nodes: [node(1), node(2, more, link)] });
const route = (wanted, { nodes = [node(1), node(2)], ...more }) =>
  routeToService({
    wanted,
    vips: [{ address: parseAddress('192.0.2.100') }],
    listeners: [{ name: 'web', protocol: 'TCP', port: 80 }],
    endpoints: [pod(1), pod(2)],
    nodes,
    nodeOf: (name) => nodes.find((each) => each.name === name),
    ...more,
  });
const vias = ({ backends }) => backends?.map(({ via, state }) => (state ? `${via} ${state}` : via));
const [ONE, TWO] = ['192.0.2.11', '192.0.2.12'];
const ELSEWHERE = second({}, { addresses: [parsePrefixed('10.0.0.2/24')] });
const WAS_DIRECT = { before: { forwarding: { mode: 'Direct' }, service: {} } };

const OBSTACLES = [
  ['node n2 is not on the segment', ELSEWHERE],
  ['node n2 runs Cilium', second({}, { noDirect: 'runs Cilium' })],
  ['node n2 cannot install', second({ kernel: { guard: { IPv4: 'no' } } })],
  ['node n2 cannot hand packets on (no dup)', second({ kernel: { handover: { IPv4: 'no dup' } } })],
  ['endpoint 198.51.100.7 names no node', { endpoints: [pod(1), { address: '198.51.100.7' }] }],
  ['SCTP', { listeners: [{ name: 'web', protocol: 'SCTP', port: 80 }] }],
  ["on no node's subnet", { vips: [{ address: parseAddress('203.0.113.1'), offSubnet: true }] }],
  ['no pod is on a node with a live agent', { ...second({ agent: 'gone' }), endpoints: [pod(2)] }],
];

describe('the way to a Service', () => {
  for (const [wanted, more, mode] of [
    ['KubeProxy', {}, 'KubeProxy'],
    ['KubeProxy', { noKubeProxy: 'it is hand-written' }, 'NAT'],
    ['NAT', {}, 'NAT'],
    ['Auto', {}, 'Direct'],
    ['Direct', {}, 'Direct'],
    ['Auto', { endpoints: [] }, 'Direct'],
    ['Auto', { ...ELSEWHERE, endpoints: [pod(1), pod(2, 'NotReady')] }, 'Direct'],
  ]) {
    it(`is ${mode} under ${wanted}, given ${Object.keys(more).join(' and ') || 'nothing else'}`, () =>
      expect(route(wanted, more)).to.include({ mode }).and.not.to.have.property('refusal'));
  }

  for (const [cause, more] of OBSTACLES) {
    it(`falls back under Auto, and is refused under Direct: ${cause}`, () => {
      expect(route('Auto', more)).to.include({ mode: 'NAT' }).and.to.have.property('reason').that.contains(cause);
      for (const mode of ['KubeProxy', 'NAT', 'Direct', undefined]) {
        const refused = route('Direct', { ...more, before: { forwarding: mode && { mode } } });
        expect(refused.mode).to.equal(mode ?? 'Direct');
        expect(refused.refusal).to.contain(cause);
      }
    });
  }

  for (const [title, more, expected, reason] of [
    [
      'lists pods in every state',
      { endpoints: [pod(1, 'Terminating'), pod(2, 'NotReady')] },
      [`${ONE} Terminating`, `${TWO} NotReady`],
    ],
    [
      'ends no connection of a node whose Lease has lapsed',
      second({ agent: 'gone' }),
      [ONE, `${TWO} Terminating`],
      'NodeWithoutAgent',
    ],
    [
      'leaves it out once it answers no heartbeat either',
      second({ agent: 'gone', isSilent: true }),
      [ONE],
      'NodeWithoutAgent',
    ],
    [
      'keeps it out under a new leader, until its agent is live',
      { ...second({ agent: 'presumed' }), before: { ...WAS_DIRECT.before, service: { excludedNodes: ['n2'] } } },
      [ONE],
      'NodeWithoutAgent',
    ],
    [
      'keeps its only pod, on a node that is out of touch',
      { ...second({ agent: 'gone', isCutOff: true }), endpoints: [pod(2)] },
      [`${TWO} Terminating`],
      'NodeWithoutAgent',
    ],
    ['leaves out a deleted node', { nodes: [node(1)] }, [ONE], 'NodeWithoutAgent'],
    ['waits for a report that is missing', { ...second({ unreported: true, links: [] }), endpoints: [pod(2)] }, []],
    [
      'keeps all nodes when all agents have gone',
      { nodes: [1, 2].map((each) => node(each, { agent: 'gone' })) },
      [ONE, TWO],
    ],
  ]) {
    it(`stays Direct, and ${title}`, () => {
      const found = route('Auto', Object.assign({}, WAS_DIRECT, more));
      expect([found.mode, vias(found), found.completeness?.reason]).to.deep.equal(['Direct', expected, reason]);
    });
  }

  it('goes on serving the pods that it can reach while Direct is refused', () =>
    expect(vias(route('Direct', { ...WAS_DIRECT, ...ELSEWHERE }))).to.deep.equal([ONE]));
});
