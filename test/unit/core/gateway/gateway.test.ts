import { expect } from 'chai';
import { gatewayClaimName } from '../../../../operator/api/names.ts';
import { readGateway } from '../../../../operator/api/requests/gateway-request.ts';
import { routesOf } from '../../../../operator/core/gateway/attachment.ts';
import { gatewayStatusOf, routeParentsOf } from '../../../../operator/core/gateway/status.ts';
import { routeBackends } from '../../../../operator/core/gateway/weights.ts';
import { gateway, grantFrom, route } from '../../../lab/clients/gateways.ts';
import { ports } from '../../../lab/clients/objects.ts';

const named = (key, object, more) => {
  const [namespace, name] = key.split('/');
  return {
    ...object,
    metadata: { namespace, name, uid: key, generation: 1, creationTimestamp: '2026-01-01T00:00:00Z', ...more },
  };
};
const TCP = { name: 'tcp', protocol: 'TCP', port: 80 };
const edge = (spec, annotations) => named('default/edge', gateway(annotations, spec));
const objectsOf = (routes = [], grants = []) => ({
  routesTo: (protocol) => (protocol === 'TCP' ? routes : []),
  grantsIn: (namespace) => (namespace === 'blue' ? grants : []),
  service: (key) => (key.endsWith('/db') ? named(key, { spec: { ports: ports(80) } }) : undefined),
  namespaceLabels: (team) => ({ team }),
});
const reasonOf = (conditions, type) =>
  conditions.flatMap((each) => (each.type === type ? `${each.status} ${each.reason}` : []))[0];
const statusOf = (own, claim = {}, objects = objectsOf()) => gatewayStatusOf(own, readGateway(own), claim, objects);

describe('a Gateway', () => {
  const HTTP = { name: 'http', protocol: 'HTTP', port: 80 };
  for (const [title, own, accepted] of [
    ['TCP and UDP listeners', edge(), 'True Accepted'],
    ['an HTTP listener too', edge({ listeners: [TCP, HTTP] }), 'True ListenersNotValid'],
    ['only that', edge({ listeners: [HTTP] }), 'False ListenersNotValid'],
    ['one port twice', edge({ listeners: [TCP, { ...TCP, name: 'again' }] }), 'False ListenersNotValid'],
    [
      'a host name for an address',
      edge({ addresses: [{ type: 'Hostname', value: 'a.example' }] }),
      'False UnsupportedAddress',
    ],
    ['parameters', edge({ infrastructure: { parametersRef: { name: 'x' } } }), 'False InvalidParameters'],
    ['a proxy setting', edge({}, { 'proxy-protocol': 'v2' }), 'False InvalidParameters'],
    ['an unknown family', edge({}, { 'ip-families': 'IPv5' }), 'False InvalidParameters'],
    [
      'source ranges in the wrong place',
      named('default/edge', gateway(), { annotations: { 'berth.dev/source-ranges': '10.0.0.0/8' } }),
      'False InvalidParameters',
    ],
  ])
    it(`with ${title} is ${accepted}`, () => expect(reasonOf(statusOf(own).conditions, 'Accepted')).to.equal(accepted));

  it('refuses each listener for its own reason', () => {
    const listeners = [HTTP, { ...TCP, allowedRoutes: { kinds: [{ kind: 'TCPRoute' }, { kind: 'UDPRoute' }] } }];
    const [http, tcp] = statusOf(edge({ listeners })).listeners;
    expect([reasonOf(http.conditions, 'Accepted'), http.supportedKinds]).to.deep.equal([
      'False UnsupportedProtocol',
      [],
    ]);
    expect([reasonOf(tcp.conditions, 'ResolvedRefs'), tcp.supportedKinds.map(({ kind }) => kind)]).to.deep.equal([
      'False InvalidRouteKinds',
      ['TCPRoute'],
    ]);
  });

  for (const [addresses, [type, status, reason], programmed] of [
    [undefined, ['Ready', 'False', 'NoEndpoints'], 'True Programmed'],
    [undefined, ['Ready', 'False', 'Programming'], 'False Pending'],
    [[{ type: 'IPAddress' }], ['Allocated', 'False', 'PoolExhausted'], 'False AddressNotAssigned'],
    [[{ value: '10.0.0.1' }], ['Allocated', 'False', 'AddressNotInPool'], 'False AddressNotUsable'],
  ])
    it(`whose claim has ${reason} is ${programmed}`, () =>
      expect(
        reasonOf(statusOf(edge({ addresses }), { conditions: [{ type, status, reason }] }).conditions, 'Programmed'),
      ).to.equal(programmed));

  it('has a claim with a valid name of its own, however long its name is', () => {
    const names = ['a', 'b'].map((last) => gatewayClaimName(`${'x'.repeat(235)}.${'y'.repeat(16)}${last}`));
    for (const name of names)
      expect(name)
        .to.match(/^x+-[\da-f]{8}\.gateway$/)
        .and.have.length.of.at.most(253);
    expect(names[0]).not.to.equal(names[1]);
  });
});

describe('a route', () => {
  const conditionOf = (type, key, parent, backend, listener, grants) => {
    const own = named(key, route({ name: 'edge', namespace: 'default', ...parent }, { db: 1 }));
    Object.assign(own.spec.rules[0].backendRefs[0], backend);
    const [{ conditions }] = routeParentsOf(
      { protocol: 'TCP', route: own },
      () => edge({ listeners: [{ ...TCP, ...listener }] }),
      objectsOf([own], grants),
    );
    return reasonOf(conditions, type);
  };
  const from = (namespaces) => ({ allowedRoutes: { namespaces } });
  const blue = from({ from: 'Selector', selector: { matchLabels: { team: 'blue' } } });

  for (const [title, key, parent, listener, accepted] of [
    ['by section and port', 'default/r', { sectionName: 'tcp', port: 80 }, {}, 'True Accepted'],
    ['to another port', 'default/r', { sectionName: 'tcp', port: 81 }, {}, 'False NoMatchingParent'],
    ['to a UDP listener', 'default/r', {}, { protocol: 'UDP' }, 'False NotAllowedByListeners'],
    ['to an HTTP listener', 'default/r', {}, { protocol: 'HTTP' }, 'False NotAllowedByListeners'],
    ['from another namespace', 'blue/r', {}, {}, 'False NotAllowedByListeners'],
    ['where all are allowed', 'blue/r', {}, from({ from: 'All' }), 'True Accepted'],
    ['from a selected namespace', 'blue/r', {}, blue, 'True Accepted'],
    ['from one that is not', 'default/r', {}, blue, 'False NotAllowedByListeners'],
    ['where the selector is missing', 'blue/r', {}, from({ from: 'Selector' }), 'False NotAllowedByListeners'],
  ])
    it(`that attaches ${title} is ${accepted}`, () =>
      expect(conditionOf('Accepted', key, parent, {}, listener)).to.equal(accepted));

  const ofUdp = { spec: { ...grantFrom('default').spec, from: grantFrom('default').spec.from.slice(1) } };
  for (const [title, backend, grants, resolved] of [
    ['a missing Service', { name: 'none' }, [], 'False BackendNotFound'],
    ['a missing port', { port: 81 }, [], 'False BackendNotFound'],
    ['another kind', { group: 'example.com' }, [], 'False InvalidKind'],
    ['a missing Service of another namespace', { namespace: 'blue', name: 'none' }, [], 'False RefNotPermitted'],
    ['a granted Service', { namespace: 'blue' }, [grantFrom('default', 'db')], 'True ResolvedRefs'],
    [
      'one with only other grants',
      { namespace: 'blue' },
      [grantFrom('red'), grantFrom('default', 'other'), ofUdp],
      'False RefNotPermitted',
    ],
  ])
    it(`to ${title} is ${resolved}`, () =>
      expect(conditionOf('ResolvedRefs', 'default/r', {}, backend, {}, grants)).to.equal(resolved));

  it('gets the traffic only if it is the oldest, and counts as attached either way', () => {
    const objects = objectsOf(
      ['2026-02-01', '2026-01-01'].map((day, index) =>
        named(`default/r${index}`, route('edge', { db: 1 }), { creationTimestamp: day }),
      ),
    );
    expect(routesOf(edge(), [TCP], objects).map(({ name }) => name)).to.deep.equal(['TCPRoute/default/r1']);
    expect(statusOf(edge(), {}, objects).listeners.map(({ attachedRoutes }) => attachedRoutes)).to.deep.equal([2, 0]);
  });

  it("shares each Service's weight among its ready pods, and refuses that of one with none", () => {
    const readiness = { a: [true, true, false], b: [true], c: [false], d: [true] };
    const slicesOf = (key) => [
      {
        ports: [{ port: 7777 }],
        endpoints: readiness[key].map((ready, index) => ({
          addresses: [`10.0.${key.charCodeAt(0)}.${index}`],
          conditions: { ready },
        })),
      },
    ];
    const services = [
      ...Object.entries({ a: 6, b: 2, c: 1, d: 0 }).map(([key, weight]) => ({ key, weight })),
      { weight: 1 },
    ];
    const { backends, refusedShare } = routeBackends({ listeners: ['tcp'], services }, slicesOf);
    expect([backends.map(({ weight }) => weight), refusedShare]).to.deep.equal([[3, 3, 0, 2, 0, 0], 0.2]);
  });
});
