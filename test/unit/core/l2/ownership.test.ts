import { expect } from 'chai';
import { parseAddress } from '../../../../operator/api/values/address.ts';
import { Ownership } from '../../../../operator/core/l2/ownership.ts';
import { DEFAULT_TIMINGS } from '../../../../operator/core/l2/timings.ts';
import { LINK } from './wire.ts';

const NOBODY = {
  ownAddresses: [],
  subnetEnds: [],
  gateways: [],
  nodeByMac: new Map(),
  nodes: new Map(),
  backendFamilies: [],
};

describe('a holder whose VipBinding is made anew', () => {
  it('counts epochs afresh, and lets go for a move that it has not seen begin', () => {
    const address = parseAddress('192.0.2.100');
    const ownership = new Ownership('a', DEFAULT_TIMINGS);
    const neighbours = new Map([[LINK, { ...NOBODY, mac: 'a' }]]);
    const see = (assignment) => {
      ownership.configure(
        { assignments: [{ address, link: LINK, ...assignment }], neighbours, isPresent: () => true },
        0,
      );
      return ownership.roleOf(address.text, 0);
    };
    expect(see({ id: 'old', epoch: 3, nodes: ['a', 'b'] })).to.include({ id: 'old', epoch: 3, isSettled: true });
    expect(see({ id: 'new', epoch: 1, nodes: ['b', 'a'] })).to.include({ id: 'new', epoch: 1, isSettled: false });
  });
});

const address = parseAddress('192.0.2.100');
const HOLDER = '02:00:00:00:00:01';
const onLink = {
  ...NOBODY,
  mac: '02:00:00:00:00:02',
  nodeByMac: new Map([[HOLDER, 'n1']]),
  nodes: new Map([['n1', { mac: HOLDER, heartbeatAt: {}, arpAt: {} }]]),
};
const show = (machine, assignment, present = false) =>
  machine.configure(
    {
      assignments: [{ address, link: LINK, nodes: ['n1', 'n2'], epoch: 0, ...assignment }],
      neighbours: new Map([[LINK, onLink]]),
      isPresent: () => present,
    },
    0,
  );

describe('a standby that is behind when a VipBinding is deleted', () => {
  /** Whether it takes the address within a second of silence. */
  function takes(change) {
    const machine = new Ownership('n2', DEFAULT_TIMINGS);
    show(machine, { id: 'old', reportedEpoch: 0 });
    machine.hear({ link: LINK, family: 'IPv4', mac: HOLDER, kind: 'vouch', address }, 0);
    change(machine);
    for (let now = 0; now < 1000; now += 10) machine.tick(now);
    return machine.takeActions().some((action) => action.do === 'add');
  }

  it('takes the address if it has heard nothing of that', () => expect(takes(() => undefined)).to.equal(true));

  it('leaves it alone once it has, even if an older view follows', () =>
    expect(
      takes((machine) => (machine.standDown(address, 'old'), show(machine, { id: 'old', reportedEpoch: 0 }))),
    ).to.equal(false));

  it('stands by again once the owner is back', () => {
    const ownerReturns = (machine) => {
      machine.standDown(address, 'old');
      machine.standBy(address);
      show(machine, { id: 'old', reportedEpoch: 0 });
    };
    expect(takes(ownerReturns)).to.equal(true);
  });

  it("leaves a new VipBinding for the address to that one's holder", () =>
    expect(takes((machine) => show(machine, { id: 'new' }))).to.equal(false));
});

describe('a holder in a conflict', () => {
  /** Whether it lets go on reading these frames together, as a process that was paused does. */
  function letsGo(...kinds) {
    const machine = new Ownership('n2', DEFAULT_TIMINGS);
    const hear = (kind, now) => machine.hear({ link: LINK, family: 'IPv4', mac: HOLDER, kind, address }, now);
    show(machine, { id: 'one', reportedEpoch: 0 }, true);
    hear('announcement', 0);
    machine.tick(DEFAULT_TIMINGS.insistMs + DEFAULT_TIMINGS.yieldMs);
    for (const kind of kinds) hear(kind, 1000);
    machine.tick(1000);
    return machine.takeActions().some((action) => action.do === 'remove');
  }

  it('lets go when the other answers', () => expect(letsGo('vouch')).to.equal(true));
  it('keeps the address when a farewell follows that answer', () =>
    expect(letsGo('vouch', 'announcement')).to.equal(false));
});
