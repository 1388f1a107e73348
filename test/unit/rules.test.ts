import { expect } from 'chai';
import fc from 'fast-check';
import { changeScript } from '../../operator/agent/host/ruleset.ts';
import { NodeRules } from '../../operator/agent/node-rules.ts';

const AROUND = { node: 'n1', addresses: [], vips: [], linkIndexes: [2], peerMacs: [], redirects: [] };
const OPTIONS = { name: 'berth', renew: false, guardSeconds: 45 };
const tableOf = (...statuses) =>
  new NodeRules().render(
    statuses.map((status) => ({ status })),
    AROUND,
  ).tables.IPv4;
const podStatus = (port, more = {}) => ({
  addresses: [{ address: '192.0.2.100' }],
  listeners: [{ name: 'game', protocol: 'UDP', port, targetPort: 7777 }],
  backends: [{ address: '10.244.1.5', node: 'n1' }],
  forwarding: { mode: 'Direct' },
  ...more,
});

describe('nftables rules', () => {
  it('changes by element, however many listeners there are', () => {
    const fleet = Array.from({ length: 500 }, (_, index) => podStatus(20000 + index));
    expect(changeScript('IPv4', tableOf(...fleet), tableOf(...fleet, podStatus(30000)), OPTIONS)).to.deep.equal([
      'add element ip berth listeners { 192.0.2.100 . udp . 30000 }',
      'add element ip berth forwarded { 192.0.2.100 . udp . 30000 }',
      'add element ip berth targets { 192.0.2.100 . udp . 30000 : 10.244.1.5 . 7777 }',
    ]);
  });

  it('closes a listener whose ranges name only the other family', () => {
    expect([...tableOf(podStatus(1, { sourceRanges: ['2001:db8::/64'] })).sets.sources.values()]).to.deep.equal([
      'jump closed',
    ]);
  });

  it('prefers the published claim when two have one port', () => {
    const twin = podStatus(1, {
      listeners: [{ name: 'game', protocol: 'UDP', port: 1, targetPort: 9, unconfirmed: true }],
    });
    expect([...tableOf(twin, podStatus(1)).sets.targets.values()]).to.deep.equal(['10.244.1.5 . 7777']);
  });

  it('lets no text of a claim into the script', () => {
    const hostile = fc
      .string({ unit: fc.constantFrom('}', '{', ';', '\n', '"', '#', ' ', '$', '1', '.', 'flush ruleset') })
      .map((text) => `${text};`);
    const scriptWith = (text) => {
      const status = podStatus(1, {
        addresses: [{ address: '192.0.2.100', pool: text }, { address: text }],
        listeners: [{ name: text, protocol: 'UDP', port: 1 }],
        sourceRanges: ['10.0.0.0/8', text, `10.0.0.0/8${text}`],
        backends: [{ address: '10.244.1.5', node: text, via: text }, { address: text }],
      });
      return changeScript('IPv4', undefined, tableOf(status), OPTIONS).join('\n');
    };
    fc.assert(
      fc.property(hostile, (text) => scriptWith(text) === scriptWith('harmless')),
      { seed: 1 },
    );
  });
});
