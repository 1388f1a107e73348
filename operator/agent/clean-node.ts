/** Removes what the cluster's agent has put on this node. A static agent's addresses, rules and files stay. */
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { FAMILIES, type Family, toHex } from '../api/values/address.ts';
import { TUNNEL } from '../core/forwarding/tunnel.ts';
import { anchorAddressOf } from './announce/bgp/route-anchor.ts';
import { ipSchema, tableNameOf } from './dataplane/firewall/ruleset.ts';
import { writeReplyRoutes } from './dataplane/second-links/routes.ts';
import { addressFrom, changeAddresses, readAddresses } from './linux/addresses.ts';
import { readFlowsFrom, sendDeletions } from './linux/conntrack.ts';
import { FileLock } from './linux/file-lock.ts';
import { hasIpv6 } from './linux/inventory.ts';
import { NETLINK_NETFILTER, NETLINK_ROUTE } from './linux/netlink.ts';
import { NetlinkSocket } from './linux/netlink-socket.ts';
import { request, transact } from './linux/nftables/messages.ts';
import { readElements } from './linux/nftables/reader.ts';
import { deleteLink } from './linux/vxlan.ts';
import { RUNNING_LOCK } from './succession/succession.ts';

const TABLE = tableNameOf({});
/** Errors that mean there was nothing to delete, including those of a kernel that lacks an nftables family. */
const ABSENT = ['ENOENT', 'ENODEV', 'EADDRNOTAVAIL', 'EOPNOTSUPP', 'EAFNOSUPPORT'];

function check(what: string, refusals: Iterable<[unknown, { code: string; message: string }]>): void {
  for (const [, { code, message }] of refusals)
    if (!ABSENT.includes(code)) throw new Error(`the kernel refuses to delete ${what}: ${message}`);
}

/** The cluster agent's VIPs, in hex. The guard outlasts every address, so its set `vips` lists them all. */
async function readVips(socket: NetlinkSocket, family: Family): Promise<string[]> {
  const read = (set: string): Promise<Map<string, string>> => readElements(socket, ipSchema(family, TABLE, 1), set);
  const [guarded, ofStaticAgent] = [await read('vips'), await read('static_vips')];
  return [...guarded.keys()].filter((hex) => !ofStaticAgent.has(hex));
}

export async function cleanNode(stateDir: string): Promise<void> {
  const lock = join(stateDir, RUNNING_LOCK);
  if (existsSync(lock) && !new FileLock(lock).take()) throw new Error('an agent still runs on this node');
  const [route, netfilter] = [new NetlinkSocket(NETLINK_ROUTE), new NetlinkSocket(NETLINK_NETFILTER)];
  const families = FAMILIES.filter((family) => family === 'IPv4' || hasIpv6());

  // The addresses and the tunnel are deleted first, as they would be open without the nftables tables.
  const vips = (await Promise.all(families.map((family) => readVips(netfilter, family)))).flat();
  const own = new Set([...vips, toHex(anchorAddressOf({}))]);
  const addresses = (await readAddresses(route)).filter(({ address, marked }) => marked && own.has(toHex(address)));
  const deletions = addresses.map((each) => ({ ...each, verb: 'delete' as const }));
  check('an address', await changeAddresses(route, deletions, 0, () => undefined));
  check('the tunnel', await route.send([deleteLink(TUNNEL.index)]));
  for (const family of families) await writeReplyRoutes(route, family, [], false);
  for (const family of [...FAMILIES, 'ARP', 'inet', 'netdev'] as const)
    check('a table', await transact(netfilter, [request({ family, name: TABLE }, 'delete', 'table')]));

  // Deletes the VIPs' conntrack entries, or a pod's busy UDP flow would be SNATed to its VIP for ever.
  const sources = vips.map((hex) => addressFrom(Buffer.from(hex, 'hex')));
  for (const family of families) {
    const ofFamily = sources.filter((address) => address.family === family);
    await sendDeletions(netfilter, await readFlowsFrom(netfilter, family, ofFamily, (flow) => flow.deletion()));
  }
  rmSync(stateDir, { recursive: true, force: true });
}
