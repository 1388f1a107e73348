import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { allocatePod } from '../../../../operator/core/podports/pod-allocation.ts';
import { Model } from '../ipam/cluster-model.ts';

const pool = (more = {}, addresses = ['192.0.2.10']) =>
  new Model({ p: { addresses, listenerPorts: { min: 100, max: 104 }, ...more } });
const listeners = (...counts) => ({
  listeners: counts.map((count, index) => ({
    name: `l${index}`,
    protocol: 'TCPUDP',
    targetPort: 1000 * (index + 1),
    count,
  })),
});
const fill = (model, names, spec) =>
  names.map((name) => `${model.pod(name, spec).addresses(name).join()}:${model.ports(name).join()}`);

describe('ports for pods', () => {
  it('uses the whole range but the blocked ports, refuses past it, and mends itself', () => {
    const model = pool({ listenerPorts: { min: 100, max: 103, blocked: [101] } });
    expect(fill(model, ['game', 'game2', 'c', 'd'])).to.deep.equal([
      '192.0.2.10:100',
      '192.0.2.10:102',
      '192.0.2.10:103',
      ':',
    ]);
    expect(model.verdict('d').reason).to.equal('PortsExhausted');
    expect([model.delete('game').ports('d'), model.ports('game2')]).to.deep.equal([[100], [102]]);
  });

  it("puts all of a pod's ports on one address, or none", () => {
    const model = pool({}, ['192.0.2.10-192.0.2.11']);
    expect(fill(model, ['a', 'b', 'c'], listeners(1, 2))).to.deep.equal([
      '192.0.2.10:102,100',
      '192.0.2.11:102,100',
      ':',
    ]);
    expect(model.pod('d').ports('d')).to.deep.equal([103]);
  });

  it('reuses a freed port last, the longest free first', () => {
    const model = pool();
    fill(model, ['a', 'b', 'c']);
    model.delete('b').delete('a');
    expect(fill(model, ['d', 'e', 'f', 'g']).map((line) => line.slice(-3))).to.deep.equal(['103', '104', '101', '100']);
  });

  it('remembers the freed ports of only the latest 16 released addresses', () => {
    const model = pool({ listenerPorts: { min: 100, max: 100 } }, ['192.0.2.10-192.0.2.49']);
    const names = Array.from({ length: 40 }, (_, index) => `p${index}`);
    const addresses = names.map((name) => parseAddress(model.pod(name).addresses(name)[0]));
    for (const name of names) model.delete(name);
    const remembered = addresses.filter((address) => model.allocations.portsOn(address).freed.size > 0);
    expect(remembered).to.deep.equal(addresses.slice(-16));
  });

  it('starts above the highest port after a restart', () => {
    const model = pool();
    fill(model, ['a', 'b']);
    expect(model.delete('a').restart().pod('c').ports('c')).to.deep.equal([102]);
  });

  it('spreads by podsPerAddress over addresses and pools, and exceeds it only when none is free', () => {
    const model = pool({ podsPerAddress: 1 }, ['192.0.2.10-192.0.2.11']).pool('q', {
      addresses: ['192.0.2.20'],
      podsPerAddress: 1,
    });
    expect(fill(model, ['a', 'b', 'c', 'd'])).to.deep.equal([
      '192.0.2.10:100',
      '192.0.2.11:100',
      '192.0.2.20:20000',
      '192.0.2.10:101',
    ]);
  });

  it('drains an excluded address, and returns an empty one to its pool', () => {
    const addresses = ['192.0.2.10-192.0.2.11'];
    const model = pool({}, addresses)
      .pod('a')
      .pool('p', { addresses, exclude: ['192.0.2.10'] })
      .pod('b');
    expect([...model.addresses('a'), ...model.addresses('b'), ...model.ports('a')]).to.deep.equal([
      '192.0.2.10',
      '192.0.2.11',
      100,
    ]);
    expect(model.service('s').outcome('s')).to.equal('PoolExhausted');
    expect(model.delete('b').addresses('s')).to.deep.equal(['192.0.2.11']);
  });

  it('replaces only the listeners that changed, and keeps what works when the rest does not fit', () => {
    const model = pool().pod('a', listeners(1, 1));
    expect(model.pod('a', listeners(1, 2)).ports('a')).to.deep.equal([100, 102]);
    expect(model.pod('a', listeners(1, 2, 4)).ports('a')).to.deep.equal([100, 102]);
    expect(model.verdict('a').reason).to.equal('PortsExhausted');
  });

  it("obeys the claim's own range, and names both ranges when they do not meet", () => {
    const model = pool()
      .pod('a', { portRange: { min: 103, blocked: [103] } })
      .pod('b', { portRange: { min: 500, max: 600 } });
    expect(model.ports('a')).to.deep.equal([104]);
    expect(model.verdict('b').message).to.contain('ports 100 to 104').and.to.contain('between 500 and 600');
  });

  it('gives a dual-stack pod the same port in both families, and adds a family later', () => {
    const model = pool();
    model.podFamilies = ['IPv4', 'IPv6'];
    fill(model, ['a', 'b']);
    model.pool('six', { addresses: ['2001:db8::10'], listenerPorts: { min: 100, max: 104 } });
    expect(fill(model, ['b', 'c'])).to.deep.equal(['192.0.2.10,2001:db8::10:101', '192.0.2.10,2001:db8::10:102']);
  });

  it("moves the younger pod's port, if a crash has left two pods with one", () => {
    const model = pool().pod('a').pod('b');
    const twin = {
      ...model.claims.get('default/b'),
      listeners: [{ name: '7777', protocol: 'UDP', port: 100 }],
    };
    model.allocations.setClaim(twin.key, twin);
    const facts = { families: ['IPv4'], errors: [], published: { addresses: [], ports: new Map() } };
    const portOf = (claimState) => allocatePod(claimState, facts, model.inventory).listeners[0].port;
    expect([portOf(model.claims.get('default/a')), portOf(twin)]).to.deep.equal([100, 102]);
  });
});
