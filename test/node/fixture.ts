// The agent's parts run in this process, on the kernel of the lab's host "client". Its neighbours are plain namespaces.
import { setMaxListeners } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { parseAddress } from '../../operator/api/values/address.ts';
import { AddressManager } from '../../operator/agent/announce/address-manager.ts';
import { Firewall } from '../../operator/agent/dataplane/firewall/firewall.ts';
import { readLinks } from '../../operator/agent/linux/inventory.ts';
import { NETLINK_ROUTE } from '../../operator/agent/linux/netlink.ts';
import { NetlinkSocket } from '../../operator/agent/linux/netlink-socket.ts';
import { ListenerRules } from '../../operator/agent/dataplane/firewall/listener-rules.ts';
import { GuardExpiry } from '../../operator/agent/dataplane/guard.ts';
import { forwardingOf } from '../../operator/agent/dataplane/listeners.ts';
import { NftablesDataplane } from '../../operator/agent/dataplane/nftables-dataplane.ts';
import { SavedState } from '../../operator/agent/state/saved-state.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { createLogger } from '../../operator/lib/log.ts';
import { undoAll } from '../lab/afterwards.ts';
import { Lab } from '../lab/lab.ts';
import { run } from '../lab/shell.ts';

export const lab = Lab.current();
export const log = Object.assign(createLogger('test', 'error'), { silent: true });
export const VIPS = ['192.0.2.100', '2001:db8::100'].map(parseAddress);
export const nft = (...args) => run(['nft', ...args]);

const socket = new NetlinkSocket(NETLINK_ROUTE);
export const linkNamed = async (name) => (await readLinks(socket)).find((link) => link.name === name);

export function useHost() {
  afterEach(async () => {
    await undoAll();
    await run(['ip', 'address', 'flush', 'dev', 'eth0', 'deprecated']);
    await nft('flush ruleset');
    await run(['conntrack', '-F']);
  });
}

/** A claim's status for one port on both VIPs. */
export const statusOf = (port, backends, more = {}) => ({
  addresses: VIPS.map(({ text }) => ({ address: text })),
  listeners: [{ name: 'main', protocol: 'TCPUDP', port, targetPort: 7777 }],
  backends,
  forwarding: { mode: 'NAT' },
  ...more,
});

/** An agent's whole dataplane. */
export async function startDataplane(nodeName, timings = DEFAULT_TIMINGS, cniResults) {
  const [stopping, link] = [new AbortController(), await linkNamed('eth0')];
  const hooks = { onProgress() {}, onAddressChange() {} };
  const saved = new SavedState(mkdtempSync(join(lab.folder, 'state-')));
  const dataplane = new NftablesDataplane({ settings: { nodeName, timings, cniResults }, saved, hooks, log });
  setMaxListeners(0, stopping.signal);
  await dataplane.start(() => {}, stopping.signal);
  return { dataplane, link, stop: () => stopping.abort() };
}

/** A firewall and the addresses that it guards, put together as in an agent. */
export async function startHost({ lifetimeSeconds = 30, guardSeconds = 45, onListener = () => {} } = {}) {
  const link = await linkNamed('eth0');
  const events = [];
  const hooks = {
    onDamage: () => events.push('damage'),
    onRestored: () => events.push('restored'),
    onLost: () => events.push('lost'),
  };
  const expiry = new GuardExpiry();
  const firewall = new Firewall('berth', { seconds: guardSeconds, expiry }, hooks, log);
  const rules = new ListenerRules(firewall, onListener);
  const use = (place, change, seconds) => {
    firewall.guard(place.address, change);
    firewall.answerAt(place, change);
    return firewall.updateGuard(seconds);
  };
  const guard = { expiry, hold: (place, seconds) => use(place, 1, seconds), release: (place) => use(place, -1, 0) };
  const addresses = new AddressManager(lifetimeSeconds, guard);

  let claims = 0;
  /** Replaces the claims. `guarded` are the addresses of other nodes. */
  const render = (statuses, { redirects = [], links = [link], hasDup = true, guarded = [] } = {}) => {
    rules.setHost({
      addresses: link.addresses.map(({ address }) => address),
      links,
      sharedLinks: [link.index],
      peerMacs: ['02:00:00:00:00:01'],
      resets: true,
    });
    claims = Math.max(claims, statuses.length);
    for (let index = 0; index < claims; index++)
      rules.setClaim(`${index}`, statuses[index] && forwardingOf(`${index}`, statuses[index], 'here').listeners);
    rules.setRedirects(redirects);
    rules.finish(hasDup);
    for (const address of guarded) firewall.guard(address, 1);
  };
  const commit = () => firewall.commit(() => true);
  const serve = (statuses, more) => (render(statuses, more), commit());
  /** Returns why the address could not be added, if it could not. */
  const hold = (address) =>
    new Promise((done) =>
      addresses.add({ address, link: link.index, prefixLength: address.family === 'IPv4' ? 32 : 128 }, false, done),
    );
  return { firewall, rules, expiry, addresses, events, render, commit, serve, hold };
}
