// A cluster whose addresses are routed: the client host runs a router, and the pool announces by BGP alone.
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { gatewaysOf, HAS_RACKS, NODES, ownAddress, SUBNETS } from '../lab/cluster/network.ts';
import { monitorRoutes } from '../lab/cluster/route-monitor.ts';
import { ASN, Frr, ROUTERS } from '../lab/cluster/router.ts';
import { until } from '../lab/shell.ts';
import { api, lab } from './fixture.ts';

export const ROUTED_POOL = ['203.0.113.0/25', '2001:db8:f::/120'];

/** Each rack has its own router address, and each family its own peer. */
export function peersFor(more = {}) {
  const hostnames = (values) => ({ matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values }] });
  const racks = HAS_RACKS ? [['n1', 'n2'], ['n3']] : [NODES];
  return racks.flatMap((nodes, rack) =>
    gatewaysOf(nodes[0]).map((address, family) => ({
      name: `rack${rack + 1}-${['ipv4', 'ipv6'][family]}`,
      spec: {
        address,
        asn: ASN.router,
        localAsn: ASN.nodes,
        nodeSelector: HAS_RACKS ? hostnames(nodes) : undefined,
        ...more,
      },
    })),
  );
}

export function startRouter(kind = 'FRR') {
  const router = new ROUTERS[kind](lab, 'client');
  afterwards(() => router.stop());
  return router instanceof Frr ? router.start(SUBNETS) : router.accept(SUBNETS);
}

/** Returns the router. Call it after the fixture's `setUp`, whose pool it replaces. */
export async function routePool(pool = {}, peer = {}, kind = 'FRR') {
  await api.patch('pool', 'lan', { spec: { addresses: ROUTED_POOL, announce: ['BGP'], ...pool } });
  return peerWithRouter(peer, kind);
}

/** The same as a second pool, `routed`, for the Services that name it. */
export async function addRoutedPool() {
  await api.create('pool', 'routed', { spec: { addresses: ROUTED_POOL, announce: ['BGP'], autoAssign: false } });
  return peerWithRouter();
}

async function peerWithRouter(peer, kind) {
  const router = await startRouter(kind);
  for (const { name, spec } of peersFor(peer)) await api.create('bgpPeer', name, { spec });
  for (const { name } of peersFor()) await api.peerWith(name, 'Established');
  return router;
}

/** Waits until the router's kernel sends each address to just these nodes. */
export async function routedTo(router, vips, nodes = NODES) {
  for (const vip of vips) {
    const hops = async () => Object.keys(await router.nextHops(vip));
    const expected = nodes.map((node) => ownAddress(node, vip));
    await until(
      `${vip} to be routed to [${nodes.join()}]`,
      async () => expect(await hops()).to.have.members(expected),
      60_000,
    );
  }
}

/** The returned function lists each route to these addresses that has lacked a node since. FRR also rewrites equal ones. */
export function recordRoutes(vips) {
  const changes = monitorRoutes(lab, 'client', vips);
  return () => changes().filter((line) => line.startsWith('Deleted') || line.split('nexthop').length <= NODES.length);
}
