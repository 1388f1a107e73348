/** Checks BGP sessions, routed pools and the tunnel, using the BgpPeers' status and the agents' reports. */
import { describeSession, isHealthy, isRouted, usesL2 } from '../../api/bgp.ts';
import { findCondition } from '../../api/conditions.ts';
import { addressOf, FAMILIES } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { ignoredAttributes } from '../../core/bgp/ignored-attributes.ts';
import { familiesOf } from '../../core/bgp/peer.ts';
import { TUNNEL } from '../../core/forwarding/tunnel.ts';
import type { Pool } from '../../core/pools/pool.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

const MOST_DETAILS = 20;

function checkSessions({ bgpPeers }: Snapshot): Check {
  const name = 'BGP sessions';
  const sessions = bgpPeers.flatMap(({ metadata, status }) =>
    (status?.sessions ?? []).map((session) => ({ ...session, title: `${metadata.name} on ${session.node}` })),
  );
  const lines = sessions
    .toSorted((a, b) => Number(isHealthy(a)) - Number(isHealthy(b)))
    .map((session) => `${session.title}: ${describeSession(session)}`);
  const up = sessions.filter(({ state }) => state === 'Established').length;
  const message = `${up} of ${sessions.length} are established`;
  const [failed] = bgpPeers.flatMap(({ metadata, status }) => {
    const ready = findCondition(status?.conditions, 'Established');
    return ready?.status === 'False' ? { ...ready, peer: metadata.name } : [];
  });
  const details = lines.slice(0, MOST_DETAILS);
  if (!failed) return { name, level: 'ok', message, details };
  const why = failed.reason === 'SessionDown' ? '' : `; BgpPeer ${failed.peer}: ${failed.message}`;
  return { name, level: up > 0 ? 'warning' : 'problem', message: message + why, details, fix: fixFor(failed.reason) };
}

function faultsOf({ name, spec, ranges }: Pool, { bgpPeers, inventory }: Snapshot): string[] {
  const byName = new Map(bgpPeers.map((peer) => [peer.metadata.name, peer.spec]));
  const named = (spec.bgp ?? []).flatMap(({ peers = [] }) => peers);
  const families = FAMILIES.filter((family) => ranges[family].length > 0);
  const isOnSubnet = families.some((family) =>
    ranges[family].some(({ first }) => inventory.network.prefixLengthAt(addressOf(family, first)) !== undefined),
  );
  return [
    ...named.filter((peer) => !byName.has(peer)).map((peer) => `names BgpPeer ${peer}, which does not exist`),
    ...families
      .filter(
        (family) =>
          spec.announce?.includes('BGP') && ![...byName.values()].some((peer) => familiesOf(peer).includes(family)),
      )
      .map((family) => `has ${family} addresses, and no BgpPeer carries that family`),
    ...(isOnSubnet && !usesL2(spec)
      ? ["is on the nodes' subnet, whose own machines find it only with L2 in announce"]
      : []),
  ].map((fault) => `pool ${name} ${fault}`);
}

function checkRoutedPools(pools: Pool[], snapshot: Snapshot): Check {
  const name = 'BGP pools';
  const ignored = snapshot.bgpPeers.flatMap((peer) => ignoredAttributes(peer, pools));
  const faults = [...pools.flatMap((pool) => faultsOf(pool, snapshot)), ...new Set(ignored)];
  if (faults.length === 0) return { name, level: 'ok', message: 'each has its peers' };
  return { name, level: 'warning', message: someOf(faults, 3), fix: 'correct the pool, or add the BgpPeer' };
}

function checkTunnel({ members }: Snapshot): Check[] {
  const details = members.flatMap(({ name, kernel }) => (kernel?.tunnel ? `${name}: ${kernel.tunnel}` : []));
  const message = 'some nodes cannot set it up, so routed addresses are forwarded by NAT';
  const fix = `load the vxlan module there, and free UDP port ${TUNNEL.port}`;
  return details.length > 0 ? [{ name: 'Tunnel', level: 'warning', message, details, fix }] : [];
}

/** Returns no checks for a cluster that does not use BGP. */
export function checkBgp(snapshot: Snapshot): Check[] {
  const pools = snapshot.inventory.pools.all.filter(({ spec }) => isRouted(spec));
  return [
    ...(snapshot.bgpPeers.length > 0 ? [checkSessions(snapshot)] : []),
    ...(pools.length > 0 ? [checkRoutedPools(pools, snapshot)] : []),
    ...checkTunnel(snapshot),
  ];
}
