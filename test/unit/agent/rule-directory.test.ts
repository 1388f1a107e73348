import { expect } from 'chai';
import { put } from '../controller/fixture.ts';
import { POD_ENTRY, reportFor, startDirectory, VIP } from './directory.ts';

const backendsIn = (rules) =>
  rules.values()[0].rules.backends.map(({ address, via, state }) => [address, via, state].join(' ').trim());
const putPage = ({ pages }, number, ...claims) => put(pages, `${VIP}-page-${number}`, { spec: { claims } });

describe("a Service's entry", () => {
  const pod = (number, conditions) => ({ addresses: [`10.244.${number}.5`], nodeName: `n${number}`, conditions });
  const ENDING = { ready: false, terminating: true };
  for (const [title, mode, lapsed, endpoints, expected] of [
    [
      'gets the endpoints that serve under NAT',
      'NAT',
      {},
      [pod(1), pod(2, ENDING), pod(3, { ready: false })],
      ['10.244.1.5', '10.244.2.5  Terminating'],
    ],
    [
      'gets each with its node under Direct',
      'Direct',
      {},
      [pod(1), pod(2, ENDING)],
      ['10.244.1.5 192.0.2.11', '10.244.2.5 192.0.2.12 Terminating'],
    ],
    ['leaves out a node that has no report', 'Direct', {}, [pod(1), pod(4)], ['10.244.1.5 192.0.2.11']],
    [
      'keeps the connections of an avoided node',
      'Direct',
      { avoidedNodes: ['n2'] },
      [pod(2)],
      ['10.244.2.5 192.0.2.12 Terminating'],
    ],
    ['leaves out an excluded node', 'Direct', { excludedNodes: ['n2'] }, [pod(2)], []],
  ]) {
    it(title, () => {
      const { caches, rules } = startDirectory('n1');
      const service = Object.assign({ name: 'web', uid: 'web', portNames: { http: '' } }, lapsed);
      put(caches.bindings, VIP, {
        spec: { nodes: [], claims: [{ claim: 'default/web', forwarding: { mode }, service }] },
      });
      const metadata = { labels: { 'kubernetes.io/service-name': 'web' } };
      put(caches.slices, 'default/web-1', { metadata, addressType: 'IPv4', ports: [{ port: 8080 }], endpoints });
      put(caches.slices, 'other/web-1', {
        metadata,
        addressType: 'IPv4',
        ports: [{ port: 8080 }],
        endpoints: [pod(3)],
      });
      for (const node of ['n1', 'n2', 'n3']) reportFor(caches, node);
      expect(backendsIn(rules)).to.deep.equal(expected);
    });
  }

  it("awaits a slot table's new owner until its pod is ready, and not after that pod has gone", () => {
    const { caches, rules } = startDirectory('n1');
    const putOwners = (...nodes) => {
      const holders = nodes.map((node) => ({ node, pods: [node] }));
      const table = { slots: 256, holders, ranges: nodes.map((_, index) => [index * 128, index]) };
      const service = { name: 'web', uid: 'web', portNames: { http: '' }, table };
      const claims = [{ claim: 'default/web', forwarding: { mode: 'Direct' }, service }];
      put(caches.bindings, VIP, { spec: { nodes: [], claims } });
    };
    const metadata = { labels: { 'kubernetes.io/service-name': 'web' } };
    const putEndpoints = (...endpoints) =>
      put(caches.slices, 'default/web-1', { metadata, addressType: 'IPv4', ports: [{ port: 8080 }], endpoints });
    for (const node of ['n1', 'n2']) reportFor(caches, node);
    putEndpoints(pod(1));
    for (const [change, awaited] of [
      [() => putOwners('n1'), undefined],
      [() => putOwners('n1', 'n2'), ['n2']],
      [() => putEndpoints(pod(1), pod(2, { ready: false })), ['n2']],
      [() => putEndpoints(pod(1), pod(2)), undefined],
      [() => putEndpoints(pod(1)), undefined],
    ]) {
      change();
      expect(rules.values()[0].rules.awaitedOwners, `${change}`).to.deep.equal(awaited);
    }
  });
});

describe("a pod's entry", () => {
  const running = { podIPs: [{ ip: '10.244.3.5' }] };
  for (const [title, end] of Object.entries({
    'is deleted': ({ ownPods }) => ownPods.apply(ownPods.get('default/game'), true),
    'has finished': ({ ownPods }) =>
      put(ownPods, 'default/game', { spec: {}, status: { ...running, phase: 'Succeeded' } }),
    'has another address': ({ ownPods }) =>
      put(ownPods, 'default/game', { spec: {}, status: { podIPs: [{ ip: '10.244.3.6' }] } }),
    'is replaced by a namesake': ({ ownPods }) =>
      put(ownPods, 'default/game', { metadata: { uid: 'next' }, spec: {}, status: running }),
  })) {
    it(`leads nowhere once the pod ${title}, and its node tells those that translate for it`, () => {
      for (const mode of ['Direct', 'NAT']) {
        const { caches, rules } = startDirectory('n3');
        putPage(caches, 1, { ...POD_ENTRY, forwarding: { mode } });
        expect(backendsIn(rules)).to.have.length(1);
        end(caches);
        expect([backendsIn(rules), rules.endedPods]).to.deep.equal([[], mode === 'NAT' ? ['default/game'] : []]);
      }
    });
  }

  it("ends on the holder by the word of the pod's own node, and of no other", () => {
    const { caches, rules } = startDirectory('n1');
    putPage(caches, 1, POD_ENTRY);
    reportFor(caches, 'n2', { endedPods: ['default/game'] });
    expect(backendsIn(rules)).to.have.length(1);
    reportFor(caches, 'n3', { endedPods: ['default/game'] });
    expect(backendsIn(rules)).to.deep.equal([]);
  });

  it('does not change with its neighbours in the page, and lasts through a move to another', () => {
    const [{ caches, rules }, changed] = [startDirectory('n1'), []];
    const other = { ...POD_ENTRY, claim: 'default/other.pod' };
    putPage(caches, 1, POD_ENTRY);
    rules.onChange((key) => changed.push(key));
    putPage(caches, 1, structuredClone(POD_ENTRY), other);
    putPage(caches, 2, POD_ENTRY);
    putPage(caches, 1, other);
    expect([changed, rules.size]).to.deep.equal([[`default/other.pod@${VIP}`], 2]);
  });
});
