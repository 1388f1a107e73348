import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { identityOf } from '../../../../operator/core/dhcp/identity.ts';
import { nextAttemptAt } from '../../../../operator/core/dhcp/schedule.ts';
import { chooseSpeaker } from '../../../../operator/core/dhcp/speaker.ts';

describe('a DHCP client', () => {
  it('has a valid host name, however long its owner has', () => {
    const names = ['a', 'b'].map((key) => identityOf(key, { namespace: 'n'.repeat(63), name: 'my.claim' }).hostname);
    for (const name of names) expect(name).to.match(/^my-claim-n{47}-[\da-f]{6}$/);
    expect(names[0]).not.to.equal(names[1]);
  });

  const at = (seconds) => new Date(seconds * 1000).toISOString();
  const bound = { renewAt: at(60), expiresAt: at(120) };
  for (const [title, status, failures, now, next] of [
    ['renews when the server has said', { bound }, 0, 1, 60],
    ['tries again after half of what is left', { bound, failure: 'silence' }, 0, 70, 95],
    ['looks again at the very end', { bound, failure: 'silence' }, 0, 119, 120],
    ['asks at once after a loss', {}, 0, 5, 5],
    ['waits ten seconds after a declined address', { failure: 'in use' }, 1, 5, 15],
    ['never waits longer than 64 s for a lease', { failure: 'silence' }, 2000, 5, 69],
  ])
    it(title, () => expect(nextAttemptAt(status, failures, now * 1000)).to.equal(next * 1000));

  const links = [{ name: 'eth0', carrier: true, addresses: [], gateways: [parseAddress('192.0.2.1')] }];
  for (const [title, second, state, expected] of [
    ['stays on its node', {}, {}, 'n2'],
    [
      'stays on a node that a new leader has not heard of',
      { agent: 'presumed', unreported: true, links: [] },
      {},
      'n2',
    ],
    ['leaves a node whose agent is gone', { agent: 'gone' }, {}, 'n1'],
    ['leaves a node with no carrier', { links: [{ ...links[0], carrier: false }] }, {}, 'n1'],
    ['goes on to the next node when it gets no answer', {}, { isStuck: true }, 'n3'],
  ]) {
    it(title, () => {
      const nodes = ['n1', 'n2', 'n3'].map((name) => ({ name, agent: 'live', links, ...(name === 'n2' && second) }));
      expect(chooseSpeaker(nodes, {}, { current: 'n2', ...state })).to.equal(expected);
    });
  }
});
