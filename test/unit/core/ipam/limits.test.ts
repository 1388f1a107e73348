import { expect } from 'chai';
import fc from 'fast-check';
import { addressOf, parseAddress } from '../../../../operator/api/values/address.ts';
import { LIMITS } from '../../../../operator/api/limits.ts';
import { readPod } from '../../../../operator/api/requests/pod-request.ts';
import { readService } from '../../../../operator/api/requests/service-request.ts';
import { referenceTo, serviceBackends, storableBackends } from '../../../../operator/core/forwarding/endpoints.ts';
import { PortSet } from '../../../../operator/core/podports/port-set.ts';
import { specErrors } from '../../../../operator/core/ipam/spec-errors.ts';
import { gameServer } from '../../../lab/clients/objects.ts';
import { Model } from './cluster-model.ts';

const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const read = (conf) => readPod({ metadata: { name: 'game', ...gameServer('game', conf, 'Berth') } }, false);
const lan = () => new Model({ lan: ['192.0.2.10-192.0.2.19'] });

describe('an object at the limits', () => {
  const blocked = list(4090, (index) => 20000 + Math.floor((index * 10_000) / 4090));

  it('is refused a range that its blocked ports leave no room for', () => {
    const { spec } = read({ PortProtocols: '1-1024', BlockPorts: blocked.join() });
    expect(lan().claim('game', spec).outcome('game')).to.equal('PortsExhausted');
  });

  it('gets 1,024 single ports between its blocked ones', () => {
    const { spec } = read({ PortProtocols: list(1024, (index) => 2 * index + 1).join(), BlockPorts: blocked.join() });
    const closed = new Set(blocked);
    const open = list(10_000, (index) => 20000 + index).filter((port) => !closed.has(port));
    expect(lan().claim('game', spec).ports('game')).to.deep.equal(open.slice(0, 1024));
  });

  it('loses only the contested one of 2,048 ports', () => {
    const ports = (first) => list(LIMITS.listeners, (index) => first + index);
    const model = lan()
      .service('a', { sharingKey: 'k', ports: ports(1) })
      .service('b', { sharingKey: 'k', ports: ports(2049) })
      .service('a', { sharingKey: 'k', ports: ports(2) });
    expect(model.verdict('a').message).to.contain('2049/TCP');
    expect([model.ports('a'), model.ports('b')]).to.deep.equal([ports(2).slice(0, -1), ports(2049)]);
  });

  it('has a port for every listener in each backend, and no more backends than a status holds', () => {
    const ports = list(LIMITS.listeners, (index) => ({ name: `p${index}`, protocol: 'TCP', port: index + 1 }));
    const endpoints = list(200, (index) => ({ addresses: [`10.0.0.${index}`] }));
    const slice = { ports: ports.map(({ name, port }) => ({ name, port: port + 5000 })), endpoints };
    const backends = serviceBackends(referenceTo({ metadata: { uid: 'u' }, spec: { ports } }, ports), [slice]);
    expect([backends.length, backends[199].ports.p2047]).to.deep.equal([200, 7048]);
    const shared = storableBackends(backends);
    expect([shared.backends.length, shared.portSets]).to.deep.equal([200, [backends[0].ports]]);
    expect(JSON.stringify(shared).length).to.be.below(200 * 100 + LIMITS.listeners * 20);
    expect(storableBackends(backends.slice(0, 2)).backends, 'a small claim').to.deep.equal(backends.slice(0, 2));

    const unlike = backends.map((each, index) => ({ ...each, ports: { ...each.ports, p0: index + 1 } }));
    const cut = storableBackends(unlike);
    expect(JSON.stringify(cut).length).to.be.within(700_000, LIMITS.backendBytes + 200);
    expect(cut.backends.map(({ portSet }) => cut.portSets[portSet].p0)).to.deep.equal(
      list(cut.portSets.length, (index) => index + 1),
    );
  });

  it('is refused listeners that its status could not repeat', () => {
    const listeners = list(2048, (index) => ({ name: `${index}`.padEnd(253, 'x'), protocol: 'TCP', port: index + 1 }));
    expect(specErrors({ listeners, backend: { service: 'web' } }, false).join()).to.contain('the limit is');
  });
});

describe('a value over a limit', () => {
  const ranges = list(4097, (index) => `10.${index >> 8}.${index & 255}.0/24`);
  for (const [field, annotations, spec] of [
    ['sharingKey', { 'berth.dev/sharing-key': `${'k'.repeat(252)}😀` }],
    ['hostname', { 'berth.dev/hostname': 'h'.repeat(1025) }],
    ['pools', { 'berth.dev/pools': `a,${'p'.repeat(254)}` }],
    ['addresses', { 'berth.dev/addresses': '192.0.2.1,192.0.2.2,192.0.2.3' }],
    ['listeners', {}, { ports: list(2049, (index) => ({ protocol: 'TCP', port: index + 1 })) }],
    ['sourceRanges', {}, { loadBalancerSourceRanges: ranges }],
  ]) {
    it(`is an error, and no part of ${field} is used`, () => {
      const request = readService({ metadata: { name: 'web', annotations }, spec: { ...spec } });
      expect([request.spec[field], request.problems.errors.length]).to.deep.equal([undefined, 1]);
      expect(!!request.spec.disabled, 'admits nobody').to.equal(field === 'sourceRanges');
    });
  }

  it('is refused like one that is not Unicode', () =>
    expect(read({ PortProtocols: '1', ClbIds: '\ud83d' }).problems.errors.join()).to.contain('not valid Unicode'));

  it('is counted when there are too many to list', () =>
    expect(read({ PortProtocols: list(30, (index) => `x${index}`).join() }).problems.toAnnotation()).to.contain(
      'and 21 more',
    ));
});

describe('what makes the limits cheap', () => {
  it('finds the same runs of ports as trying each', () => {
    const port = (most) => fc.integer({ min: 65336, max: most });
    const range = fc.record({ min: port(65400), max: port(65535), blocked: fc.array(port(65535)) });
    fc.assert(
      fc.property(range, port(65535), fc.integer({ min: 1, max: 70 }), ({ min, max, blocked }, from, count) => {
        const open = list(200, (index) => 65336 + index).filter((n) => n >= min && n <= max && !blocked.includes(n));
        const first = open.find((each, index) => each >= from && open[index + count - 1] === each + count - 1);
        const set = PortSet.allowedBy({ min, max, blocked });
        expect([set.size, set.firstRun(from, count)]).to.deep.equal([open.length, first]);
        expect(set.hasRun(from, count)).to.equal(first === from);
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  it('reads and writes IPv6 as URLs do', () => {
    const group = fc.constantFrom('0', '0', '0', '00', '1', 'aB', 'ffff', '', '', '12345');
    fc.assert(
      fc.property(fc.array(group, { minLength: 2, maxLength: 9, size: 'max' }), (groups) => {
        const [text, address] = [groups.join(':'), parseAddress(groups.join(':'))];
        const expected = URL.canParse(`http://[${text}]`) && new URL(`http://[${text}]`).hostname;
        const isMapped = /^\[::ffff:\w+:\w+]$/.test(expected);
        expect(!!address && `[${address.text}]`).to.equal(!isMapped && expected);
        if (address) expect(addressOf('IPv6', address.value)).to.deep.equal(address);
      }),
      { seed: 1, numRuns: 5000 },
    );
  });
});
