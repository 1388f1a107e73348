import { expect } from 'chai';
import { addressOf } from '../../../../operator/api/values/address.ts';
import { Ownership } from '../../../../operator/core/l2/ownership.ts';
import { DEFAULT_TIMINGS } from '../../../../operator/core/l2/timings.ts';
import { EVERYBODY } from '../../../../operator/core/l2/types.ts';
import { LINK, seeded } from './simulation.ts';

const GATEWAY = { mac: 'gateway', address: addressOf('IPv4', 1n) };

/** Nodes that hold no address, and only watch each other. Kernels answer at once. */
function startLan(count, { gateway = true } = {}) {
  const hosts = Array.from({ length: count }, (_, index) => ({
    name: `n${String(index).padStart(3, '0')}`,
    mac: `mac-${index}`,
    address: addressOf('IPv4', BigInt(10 + index)),
    evicted: new Set(),
  }));
  const lan = { hosts, now: 0, loss: 0, probes: 0, evictions: 0 };
  const random = seeded(1);
  const byAddress = new Map([...hosts, ...(gateway ? [GATEWAY] : [])].map((host) => [host.address.text, host]));
  const arrives = (from, to) => !from.isCut && !from.isMute && !to.isCut && random.next() >= lan.loss;
  lan.configure = (host, others = hosts.filter((each) => each !== host)) => {
    const neighbours = {
      mac: host.mac,
      gateway: gateway ? GATEWAY.address : undefined,
      nodeByMac: new Map(others.map(({ mac, name }) => [mac, name])),
      macByNode: new Map(others.map(({ mac, name }) => [name, mac])),
      addressByNode: new Map(others.map(({ address, name }) => [name, address])),
    };
    host.machine.configure({ assignments: [], neighbours: new Map([[LINK, neighbours]]) }, lan.now);
  };
  for (const host of hosts) {
    host.machine = new Ownership(host.name, DEFAULT_TIMINGS);
    lan.configure(host);
  }
  const probe = (from, { address, to = EVERYBODY }) => {
    lan.probes++;
    for (const host of to === EVERYBODY ? hosts : [])
      if (host !== from && arrives(from, host))
        host.machine.hear({ link: LINK, mac: from.mac, kind: 'question', asksFor: address }, lan.now);
    const owner = byAddress.get(address.text);
    if ([EVERYBODY, owner.mac].includes(to) && arrives(from, owner) && arrives(owner, from))
      from.machine.hear({ link: LINK, mac: owner.mac, kind: 'answer', address }, lan.now);
  };
  lan.run = (ms) => {
    for (const end = lan.now + ms; lan.now < end; lan.now += 5) {
      for (const host of hosts) {
        if (lan.now >= host.machine.dueAt) host.machine.tick(lan.now);
        for (const action of host.machine.takeActions()) {
          if (action.do === 'probe') probe(host, action);
          else if (action.isSilent) lan.evictions += host.evicted.add(action.node).size;
          else host.evicted.delete(action.node);
        }
      }
    }
  };
  lan.views = (among = hosts) => [...new Set(among.map(({ evicted }) => [...evicted].sort().join()))];
  lan.run(6000);
  return lan;
}

describe('the watch over backend nodes', () => {
  for (const [count, gateway] of [
    [2, true],
    [3, false],
    [100, true],
  ]) {
    it(`lets each of ${count} nodes evict a dead one within 250 ms, and take it back`, () => {
      const lan = startLan(count, { gateway });
      const [dead, ...living] = lan.hosts;
      dead.isCut = true;
      lan.run(250);
      expect(lan.views(living)).to.deep.equal([dead.name]);
      lan.run(2000);
      expect(lan.views([dead]), 'a node that hears nobody').to.deep.equal(['']);
      dead.isCut = false;
      lan.run(100);
      expect(lan.views()).to.deep.equal(['']);
    });
  }

  it('finds a whole rack, and its return', () => {
    const lan = startLan(60);
    const rack = lan.hosts.slice(10, 30);
    for (const host of rack) host.isCut = true;
    lan.run(450);
    expect(lan.views(lan.hosts.filter(({ isCut }) => !isCut))).to.deep.equal([rack.map(({ name }) => name).join()]);
    for (const host of rack) host.isCut = false;
    lan.run(150);
    expect(lan.views()).to.deep.equal(['']);
  });

  it('costs a node four probes a beat at any size', () => {
    const lan = startLan(100);
    lan.probes = 0;
    lan.run(1000);
    expect(lan.probes / 100 / 20).to.be.within(3, 4);
  });

  it('evicts nobody in ten minutes with 5% of frames lost', () => {
    const lan = startLan(4);
    lan.loss = 0.05;
    lan.run(600_000);
    expect(lan.evictions).to.equal(0);
  });

  it('evicts a node that cannot send, and is evicted by none of its', () => {
    const lan = startLan(3);
    lan.hosts[0].isMute = true;
    lan.run(1000);
    expect(lan.hosts.map(({ evicted }) => [...evicted].join())).to.deep.equal(['', 'n000', 'n000']);
  });

  it('follows a new MAC that no API server has told of', () => {
    const lan = startLan(3);
    lan.hosts[0].mac = 'another';
    lan.run(1000);
    expect(lan.evictions).to.equal(0);
  });

  it('ends the eviction of a node that has left the cluster', () => {
    const lan = startLan(3);
    const [dead, watcher, other] = lan.hosts;
    dead.isCut = true;
    lan.run(500);
    lan.configure(watcher, [other]);
    lan.run(10);
    expect(lan.views([watcher, other])).to.deep.equal(['', dead.name]);
  });
});
