import { expect } from 'chai';
import { GATEWAY_CONTROLLER } from '../../operator/api/names.ts';
import {
  BERTH_CLASS,
  gateway,
  grantFrom,
  installGatewayCrds,
  removeGatewayCrds,
  route,
} from '../lab/clients/gateways.ts';
import { ports } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { api, converge, lab, leader, restartController, useController } from './fixture.ts';

const reasonsIn = (conditions) =>
  Object.fromEntries(conditions.map(({ type, status, reason }) => [type, `${status} ${reason}`]));
const shows = (kind, name, read, expected) =>
  until(`${kind} ${name}`, async () => expect(read((await api.get(kind, name)).status)).to.deep.include(expected));
const gatewayShows = (name, expected) => shows('gateway', name, ({ conditions }) => reasonsIn(conditions), expected);
const routeShows = (name, expected) =>
  shows('tcpRoute', name, ({ parents }) => reasonsIn(parents.at(-1).conditions), expected);
const backendsOf = async (address) =>
  (await api.get('binding', address)).spec.claims[0].routes?.[0].services.map(({ key }) => key);

describe('the Gateway API', () => {
  useController();
  after(() => removeGatewayCrds(lab));

  it('is served from when its CRDs are installed until they are removed, with no restart and no complaint', async () => {
    const controller = await leader();
    const logged = controller.log().length;
    await installGatewayCrds(lab);
    await api.create('gatewayClass', 'berth', BERTH_CLASS);
    await api.create('gatewayClass', 'other', { spec: { controllerName: 'example.com/other' } });
    await api.create('gateway', 'theirs', gateway({}, { gatewayClassName: 'other' }));
    await api.create('service', 'blue/db', { spec: { ports: ports(80) } });
    await api.create('gateway', 'edge', gateway({}, { addresses: [{ value: '192.0.2.15' }] }));
    const ofTheirs = { parentRef: { name: 'theirs' }, controllerName: 'example.com/other', conditions: [] };
    const { spec } = route('edge', { 'blue/db': 1 });
    await api.create('tcpRoute', 'db', { spec: { ...spec, parentRefs: [ofTheirs.parentRef, { name: 'edge' }] } });
    await routeShows('db', { Accepted: 'True Accepted', ResolvedRefs: 'False RefNotPermitted' });
    await api.patch('tcpRoute', 'db', { status: { parents: [ofTheirs] } }, 'status');
    await shows('gateway', 'edge', (status) => status, { addresses: [{ type: 'IPAddress', value: '192.0.2.15' }] });
    await shows('gatewayClass', 'berth', ({ conditions }) => reasonsIn(conditions), {
      Accepted: 'True Accepted',
      SupportedVersion: 'True SupportedVersion',
    });
    await api.create('referenceGrant', 'blue/db', grantFrom('default'));
    await routeShows('db', { ResolvedRefs: 'True ResolvedRefs' });
    expect((await api.get('tcpRoute', 'db')).status.parents.map(({ controllerName }) => controllerName)).to.deep.equal([
      'example.com/other',
      GATEWAY_CONTROLLER,
    ]);
    expect([
      (await api.get('gateway', 'theirs')).status,
      (await api.get('gatewayClass', 'other')).status,
    ]).to.deep.equal([undefined, undefined]);

    await removeGatewayCrds(lab);
    await until('the address to be released', async () => !(await api.get('binding', '192.0.2.15')));
    await converge();
    const complaints =
      controller
        .log()
        .slice(logged)
        .match(/.*"level":"(warn|error)".*/g) ?? [];
    expect(complaints.filter((line) => !line.includes('the cluster has no nodes'))).to.deep.equal([]);
  });

  it("keeps its address and routes through a new leader and a deleted claim, and obeys a grant's removal while an edit is refused", async () => {
    await installGatewayCrds(lab);
    await restartController();
    await api.create('gatewayClass', 'berth', BERTH_CLASS);
    await api.create('service', 'blue/db', { spec: { ports: ports(80) } });
    await api.create('referenceGrant', 'blue/db', grantFrom('default'));
    await api.create('gateway', 'edge', gateway({ 'source-ranges': '10.0.0.0/8' }));
    await api.create('tcpRoute', 'db', route('edge', { 'blue/db': 1 }));
    await until('the route', async () => expect(await backendsOf('192.0.2.10')).to.deep.equal(['blue/db']));
    const writesSince = await converge();
    await restartController();
    await converge();
    expect(writesSince()).to.deep.equal([]);

    await api.delete('claim', 'edge.gateway');
    expect((await api.claimWith('edge.gateway', 'Allocated', 'Allocated')).status.addresses[0].address).to.equal(
      '192.0.2.10',
    );
    await api.create('claim', 'thief', {
      spec: { listeners: [{ name: 'tcp', protocol: 'TCP', port: 80 }], backend: { gateway: 'edge' } },
    });
    await api.claimWith('thief', 'Allocated', 'InvalidRequest');

    await api.patch('gateway', 'edge', gateway({ 'source-ranges': null, 'connection-limit': 'many' }));
    await gatewayShows('edge', { Accepted: 'False InvalidParameters' });
    await api.delete('referenceGrant', 'blue/db');
    await until('the refusal', async () => expect(await backendsOf('192.0.2.10')).to.deep.equal([undefined]));
    expect((await api.get('binding', '192.0.2.10')).spec.claims[0].sourceRanges).to.deep.equal(['10.0.0.0/8']);

    await api.patch('gateway', 'edge', { spec: { gatewayClassName: 'other' } });
    await shows('tcpRoute', 'db', (status) => status, { parents: [] });
    await until('the claim to go', async () => !(await api.get('claim', 'edge.gateway')));
    expect((await api.get('gateway', 'edge')).status?.addresses).to.equal(undefined);
  });
});
