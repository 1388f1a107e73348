import { expect } from 'chai';
import { NOTHING_APPLIED } from '../../../operator/api/acknowledgement.ts';
import { EgressDirectory } from '../../../operator/agent/sources/egress-directory.ts';
import { Awaited } from '../../../operator/agent/report/awaited.ts';
import { put } from '../controller/fixture.ts';
import { POD_ENTRY, startDirectory, VIP } from './directory.ts';

const NODES = ['n1', 'n2', 'n3', 'n4'];
const EVERYTHING = 2n ** 62n;
const HELD = { spec: { nodes: ['n1', 'n2'] }, status: { node: 'n1' } };
const BY_NAT = { ...POD_ENTRY, forwarding: { mode: 'NAT' }, backends: [{ address: '10.244.3.5', node: 'n3' }] };

describe('the nodes that renew their Lease early', () => {
  for (const [title, binding, entry, forPage, forAddress] of [
    ["for a pod's entry are the holder and the pod's node", HELD, POD_ENTRY, ['n1', 'n3'], ['n3']],
    ['need not say that they know of a holder before there is one', { spec: HELD.spec }, POD_ENTRY, ['n1', 'n3'], []],
    ['for a translated entry are the holder alone', HELD, BY_NAT, ['n1'], []],
    ['after a failover include the real holder', { ...HELD, status: { node: 'n2' } }, BY_NAT, ['n1', 'n2'], []],
    [
      'for a release are the former nodes',
      { spec: { nodes: [], formerNodes: ['n1', 'n2'] } },
      undefined,
      [],
      ['n1', 'n2'],
    ],
  ]) {
    it(title, () => {
      const writes = [
        ({ bindings }) => put(bindings, VIP, binding),
        ({ pages }) => put(pages, `${VIP}-page-1`, { spec: { claims: entry ? [entry] : [] } }),
      ];
      for (const order of [writes, writes.toReversed()]) {
        const trackers = NODES.map((node) => {
          const { caches, rules } = startDirectory(node);
          const awaited = new Awaited(node, caches, { rules, egress: new EgressDirectory(caches, () => {}) }, () => {});
          for (const write of order) write(caches);
          return awaited;
        });
        const renewing = (field) =>
          NODES.filter((_, index) =>
            trackers[index].isNews({ ...NOTHING_APPLIED, [field]: EVERYTHING }, NOTHING_APPLIED),
          );
        expect([renewing('pages'), renewing('addresses')]).to.deep.equal([forPage, forAddress]);
      }
    });
  }
});
