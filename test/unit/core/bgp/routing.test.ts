import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { routesOf, tableFor } from '../../../../operator/core/bgp/routes.ts';
import { narrowRouting, routingFrom } from '../../../../operator/core/bgp/routing.ts';
import { ClusterNetwork } from '../../../../operator/core/ipam/network.ts';
import { readPool } from '../../../../operator/core/pools/pool.ts';

const NODES = ['n1', 'n2', 'n3'];
const address = parseAddress('203.0.113.77');
const local = (ready, terminating = []) => ({ ready, terminating, counts: new Map([['n2', 2]]) });

/** What each node sends, as `node prefix attributes`. */
function sent(bgp, demand = {}, usable = NODES) {
  const all = { address, local: [], hasBackends: true, ...demand };
  const routing = narrowRouting(routingFrom({ announce: ['BGP'], bgp }, all), all, usable);
  return NODES.flatMap((name) => {
    const routes = routesOf({ address, nodes: ['n2', 'n3'], routing }, { name, labels: { name } });
    return [...tableFor('router', 'IPv4', [routes])].map(([prefix, { communities, med, prepend, weight }]) =>
      [
        name,
        prefix.slice(10),
        communities.join(';'),
        med && `med ${med}`,
        prepend && `+${prepend}`,
        weight && `x${weight}`,
      ]
        .filter(Boolean)
        .join(' '),
    );
  });
}
const AGGREGATE = [{ aggregationLength: 24 }];

describe('the routes of an address', () => {
  const cases = {
    'are sent by every node': [[], {}, ['n1 77/32', 'n2 77/32', 'n3 77/32']],
    'may be an aggregate': [AGGREGATE, {}, ['n1 0/24', 'n2 0/24', 'n3 0/24']],
    'are host routes from the nodes with endpoints under Local': [
      AGGREGATE,
      { local: [local(['n3'], ['n1'])] },
      ['n3 77/32'],
    ],
    'stay with terminating endpoints if no other is left': [[], { local: [local([], ['n1'])] }, ['n1 77/32']],
    'come only from where all sharers are served': [
      [],
      { local: [local(['n1', 'n2']), local(['n2', 'n3'])] },
      ['n2 77/32'],
    ],
    'stay with the owner if no node suits a sharer too': [[], { local: [local(['n1']), local(['n3'])] }, ['n1 77/32']],
    'are weighted by endpoints': [
      [{ weighted: true }],
      { local: [local(['n1', 'n2'])] },
      ['n1 77/32 x1', 'n2 77/32 x2'],
    ],
    'come from the pinned node alone': [AGGREGATE, { pin: 'n3' }, ['n3 77/32']],
    'are withdrawn with the last endpoint': [AGGREGATE, { hasBackends: false }, []],
    'rank the standbys': [
      [{ standbys: 'MED', med: 5 }],
      {},
      ['n1 77/32 med 205', 'n2 77/32 med 5', 'n3 77/32 med 105'],
    ],
    'merge where advertisements meet, and leave out those for others': [
      [
        { communities: ['2:2', 'no-export'], nodeSelector: { matchLabels: { name: 'n1' } } },
        { communities: ['2:2', '1:1'], prepend: 1, nodeSelector: { matchLabels: { name: 'n1' } } },
        { peers: ['other'] },
        { claimSelector: { matchLabels: { tier: 'edge' } } },
      ],
      {},
      ['n1 77/32 1,1;2,2;65535,65281 +1'],
    ],
  };
  for (const [title, [bgp, demand, expected]] of Object.entries(cases))
    it(title, () => expect(sent(bgp, demand)).to.deep.equal(expected));

  it('count no endpoint on a node that may not announce', () =>
    expect(sent([], { local: [local(['n1'], ['n2'])] }, ['n2', 'n3'])).to.deep.equal(['n2 77/32']));
});

describe("a pool's advertisement", () => {
  const faultOf = (advertisement, spec = { addresses: ['203.0.113.0/25', '203.0.113.128-203.0.113.255'] }) =>
    readPool('a', { ...spec, announce: ['BGP'], bgp: [advertisement] }, new ClusterNetwork([])).fault?.message;

  it("may aggregate only what is the pool's own", () => {
    expect(faultOf({ aggregationLength: 24, aggregationLengthV6: 64 })).to.equal(undefined);
    expect(faultOf({ aggregationLength: 23 })).to.contain('bgp[0].aggregationLength: a /23 would reach beyond');
    expect(faultOf({ aggregationLength: 24 }, { provisioner: { url: 'http://a' } })).to.contain('outside source');
  });

  for (const community of ['65536:1', '1', '1:2:3:4', 'large:1:2', '1:2); reject; (', 'constructor'])
    it(`is refused for the community ${community}`, () =>
      expect(faultOf({ communities: [community] })).to.contain('communities'));
});
