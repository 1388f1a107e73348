import { expect } from 'chai';
import fc from 'fast-check';
import { changeTable } from '../../../operator/agent/linux/nftables/messages.ts';
import { ipSchema } from '../../../operator/agent/dataplane/firewall/ruleset.ts';
import { element } from '../../../operator/agent/dataplane/firewall/table-sets.ts';
import { vipOf } from '../../../operator/agent/state/from-resources.ts';
import { needsGuard } from '../../../operator/agent/derived/placements.ts';
import { parseAddress } from '../../../operator/api/values/address.ts';
import { HOST, startTables, tableOf } from './tables.ts';

const [VIP, POD] = ['192.0.2.100', '10.244.1.5'].map(parseAddress);
const UDP = 17;
const listed = ({ sets }, ...names) =>
  [...sets]
    .filter(([set]) => names.length === 0 || names.includes(set))
    .flatMap(([set, elements]) => [...elements].map(([key, value]) => [set, key, value]));
const podStatus = (port, more = {}) => ({
  addresses: [{ address: '192.0.2.100' }],
  listeners: [{ name: 'game', protocol: 'UDP', port, targetPort: 7777 }],
  backends: [{ address: '10.244.1.5', node: 'n1' }],
  forwarding: { mode: 'Direct' },
  ...more,
});

describe('nftables rules', () => {
  it('changes by element, however many listeners there are', () => {
    const { set, commit } = startTables();
    for (let index = 0; index < 500; index++)
      set(`${index}`, podStatus(20000 + index, { backends: [{ address: POD.text }] }));
    commit();
    set('new', podStatus(30000, { backends: [{ address: POD.text }] }));
    expect(listed(commit())).to.deep.equal([
      element('IPv4', 'listeners', [VIP, UDP, 30000]),
      element('IPv4', 'forwarded', [VIP, UDP, 30000]),
      element('IPv4', 'targets', [VIP, UDP, 30000], [POD, 7777]),
    ]);
  });

  it('are the same after any series of changes as if they had been worked out afresh', () => {
    const backend = fc.record({
      address: fc.constantFrom('10.244.1.5', '10.244.1.6'),
      node: fc.constantFrom('n1', 'n2'),
      via: fc.constantFrom(undefined, '192.0.2.12'),
    });
    const more = fc.record({
      backends: fc.array(backend, { maxLength: 3 }),
      sourceRanges: fc.constantFrom(undefined, [], ['10.0.0.0/8'], ['192.0.2.0/24']),
    });
    const change = fc.tuple(fc.integer({ min: 1, max: 4 }), fc.option(more, { nil: undefined }), fc.boolean());
    const hostWith = (isInRange) => ({ ...HOST, addresses: isInRange ? [parseAddress('192.0.2.11')] : [] });
    const outline = (contents) => [listed(contents).map(String).sort(), [...contents.chains.keys()].sort()];
    const holds = (changes) => {
      const [stepwise, afresh, last] = [startTables(), startTables(), new Map()];
      for (const [port, rest, isInRange] of changes) {
        last.set(`${port}`, rest && podStatus(port, rest));
        stepwise.rules.setHost(hostWith(isInRange));
        stepwise.set(`${port}`, last.get(`${port}`));
        stepwise.commit();
      }
      afresh.rules.setHost(hostWith(changes.at(-1)[2]));
      for (const [claim, status] of last) afresh.set(claim, status);
      afresh.commit();
      expect(outline(stepwise.contents)).to.deep.equal(outline(afresh.contents));
    };
    fc.assert(fc.property(fc.array(change, { minLength: 1, maxLength: 20 }), holds), { seed: 1, numRuns: 300 });
  });

  it('closes a listener whose ranges name only the other family', () => {
    expect(listed(tableOf([podStatus(1, { sourceRanges: ['2001:db8::/64'] })]), 'sources')).to.deep.equal([
      element('IPv4', 'sources', [VIP, UDP, 1], { jump: 'closed' }),
    ]);
  });

  it("takes a backend's port from its port set", () => {
    const shared = { backends: [{ address: POD.text, ports: {}, portSet: 1 }], portSets: [{ game: 1 }, { game: 2 }] };
    expect(listed(tableOf([podStatus(1, shared)]), 'targets')).to.deep.equal([
      element('IPv4', 'targets', [VIP, UDP, 1], [POD, 2]),
    ]);
  });

  it("hides the client from a pod on this node under NAT, if the pod's replies may bypass the translation", () => {
    const seesClient = (mode, repliesBypassNat) => {
      const { set, commit } = startTables();
      set('pod', podStatus(1, { forwarding: { mode } }), { repliesBypassNat });
      return listed(commit(), 'local_backends').length > 0;
    };
    expect([seesClient('NAT', false), seesClient('NAT', true), seesClient('Direct', true)]).to.deep.equal([
      true,
      false,
      true,
    ]);
  });

  it("gives outside clients the holder's terminating pod under the policy Local, and inside ones the ready pod", () => {
    const backends = [
      { address: POD.text, node: 'n1', state: 'Terminating' },
      { address: '10.244.2.5', node: 'n2' },
    ];
    const table = tableOf([podStatus(1, { backends, isService: true, forwarding: { mode: 'NAT', local: true } })]);
    expect(listed(table, 'targets', 'local_choices')).to.have.deep.members([
      element('IPv4', 'targets', [VIP, UDP, 1], [parseAddress('10.244.2.5'), 7777]),
      element('IPv4', 'local_choices', [VIP, UDP, 1, 0], [POD, 7777]),
    ]);
  });

  it('prefers the published claim when two have one port', () => {
    const twin = podStatus(1, {
      listeners: [{ name: 'game', protocol: 'UDP', port: 1, targetPort: 9, unconfirmed: true }],
    });
    const { contents, set, commit } = startTables();
    const leadsTo = (port) => {
      commit();
      expect(listed(contents, 'targets')).to.deep.equal([element('IPv4', 'targets', [VIP, UDP, 1], [POD, port])]);
    };
    set('twin', twin);
    set('published', podStatus(1));
    leadsTo(7777);
    set('published', undefined);
    leadsTo(9);
  });

  it('lets no text of a claim into a message to the kernel', () => {
    const hostile = fc
      .string({ unit: fc.constantFrom('}', '{', ';', '\n', '"', '#', ' ', '$', '1', '.', 'flush ruleset') })
      .map((text) => `${text};`);
    const bytesWith = (text) => {
      const status = podStatus(1, {
        addresses: [{ address: '192.0.2.100', pool: text }, { address: text }],
        listeners: [{ name: text, protocol: 'UDP', port: 1 }],
        sourceRanges: ['10.0.0.0/8', text, `10.0.0.0/8${text}`],
        backends: [{ address: '10.244.1.5', node: text, via: text }, { address: text }],
      });
      const messages = changeTable(ipSchema('IPv4', 'berth', 45), undefined, tableOf([status]));
      return [...messages].map(({ body }) => body.toString('hex')).join();
    };
    fc.assert(
      fc.property(hostile, (text) => bytesWith(text) === bytesWith('harmless')),
      { seed: 1 },
    );
  });
});

describe('an address that this node does not hold', () => {
  const ready = (reason) => [{ type: 'Ready', reason }];
  for (const [title, nodes, status, isGuarded] of [
    ['nobody has reported it', ['n2'], undefined, false],
    ['a stranger answers for it', ['n2'], { conditions: ready('ForeignMAC') }, false],
    ['a stranger has answered since its holder left', ['n2'], { epoch: 0, conditions: ready('ForeignMAC') }, false],
    ['it is withdrawn', [], { epoch: 0, node: 'n2' }, false],
    ['another node holds it', ['n2'], { epoch: 0, node: 'n2', conditions: ready('Announced') }, true],
    ['the view that release 0.1.0 saved says so', ['n2'], { epoch: 0 }, true],
  ]) {
    it(`is ${isGuarded ? 'guarded' : 'left alone'} when ${title}`, () => {
      const vip = vipOf({ metadata: { name: '192.0.2.100' }, spec: { nodes }, status });
      expect(needsGuard({ vip })).to.equal(isGuarded);
    });
  }
});
