import { expect } from 'chai';
import { readPod } from '../../../operator/api/requests/pod-request.ts';
import { readService } from '../../../operator/api/requests/service-request.ts';
import { hashesByClient } from '../../../operator/controller/plan/slot-tables.ts';
import { withinPool } from '../../../operator/core/forwarding/source-ranges.ts';
import { LISTENERS, plan, startContext } from './fixture.ts';

describe('the rules for clients', () => {
  const GOOD = { deniedRanges: ['192.0.2.0/24'], connectionLimit: 5, connectionRate: 7 };

  it('are read alike from a Service, a pod and a game server', () => {
    const annotations = {
      'berth.dev/denied-ranges': ' 192.0.2.0/24,',
      'berth.dev/connection-limit': '5 ',
      'berth.dev/connection-rate': '7',
    };
    const conf = { PortProtocols: '7777', DeniedRanges: '192.0.2.0/24', ConnectionLimit: 5, ConnectionRate: '7' };
    const ofGame = {
      'game.kruise.io/network-type': 'Berth',
      'game.kruise.io/network-conf': JSON.stringify(Object.entries(conf).map(([name, value]) => ({ name, value }))),
    };
    for (const { spec, problems } of [
      readService({ metadata: { annotations }, spec: {} }),
      readPod({
        metadata: {
          labels: { 'berth.dev/expose': 'true' },
          annotations: { ...annotations, 'berth.dev/listeners': '1' },
        },
      }),
      readPod({ metadata: { annotations: ofGame } }),
    ]) {
      expect(spec).to.deep.include(GOOD);
      expect([problems.errors, problems.warnings]).to.deep.equal([[], []]);
    }
  });

  for (const value of ['0', '-1', '1.5', '1e3', '10/s', '10001'])
    it(`refuse the limit ${value}`, () => {
      const { problems } = readService({
        metadata: { annotations: { 'berth.dev/connection-limit': value } },
        spec: {},
      });
      expect(problems.errors).to.deep.equal([
        `berth.dev/connection-limit: "${value}" is not a whole number from 1 to 10000`,
      ]);
    });

  it('stay in force through an edit that cannot be read, and a new claim with one gets no address', () => {
    const context = startContext();
    const bad = { listeners: LISTENERS, deniedRanges: ['10.0.0.0/8', 'oops'] };
    plan(context, 'default/web', { spec: { listeners: LISTENERS, ...GOOD } });
    const { rules, findings } = plan(context, 'default/web', { spec: bad });
    expect(rules).to.deep.include(GOOD);
    expect(findings.allocated.message).to.contain('the denied ranges: "oops" is not a CIDR');
    expect(plan(context, 'default/web', { spec: { listeners: LISTENERS } }).rules.deniedRanges).to.equal(undefined);
    expect(plan(context, 'default/new', { spec: bad }).state.grants).to.deep.equal([]);
  });

  for (const [own, ofPool, admitted] of [
    [undefined, undefined, undefined],
    [undefined, ['10.0.0.0/8'], ['10.0.0.0/8']],
    [['0.0.0.0/0', '::/0'], ['10.0.0.0/31'], ['10.0.0.0-10.0.0.1']],
    [['10.0.0.1/32', '11.0.0.0/8'], ['10.0.0.0/8'], ['10.0.0.1']],
    [[], ['10.0.0.0/8'], []],
  ])
    it(`admit ${admitted} if a claim admits ${own} and its pool ${ofPool}`, () =>
      expect(withinPool(own, ofPool)).to.deep.equal(admitted));

  const on = (count) => Array.from({ length: count }, (_, index) => ({ node: `n${index}` }));
  for (const [title, isLimited, nodes, holders, was, byClient] of [
    ['a new Service of any size', true, 100, 0, false, true],
    ['a running one on six nodes', true, 6, 6, false, true],
    ['a running one on seven', true, 7, 7, false, false],
    ['one with connections on a node that it has left', true, 2, 3, false, false],
    ['a large one that loses its limit', false, 7, 7, true, true],
    ['a small one that loses its limit', false, 2, 2, true, false],
  ])
    it(`${byClient ? 'hash' : 'do not hash'} by client for ${title}`, () => {
      expect(
        hashesByClient(isLimited, [{ endpoints: on(nodes), table: { holders: on(holders) } }], { byClient: was }),
      ).to.equal(byClient);
    });
});
