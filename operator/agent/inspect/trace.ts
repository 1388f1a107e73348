/** Works out what the rules in force do with a client's new flow, by the same hashes as the kernel. */
import type { ClientDrop, Inspections, RuleOutcome, TracedBackend, TraceQuestion } from '../../api/traffic.ts';
import { type Address, addressOf, contains, formatRange, parseAddress, subnetOf } from '../../api/values/address.ts';
import { Search } from '../../core/forwarding/search.ts';
import { CLIENT_PREFIX } from '../dataplane/firewall/fields.ts';
import { CHOICE_SEED } from '../dataplane/firewall/listener-chains.ts';
import type { NodeListener } from '../dataplane/listeners.ts';
import { SHARE_HASH, sharesOf } from '../dataplane/shares.ts';
import type { Target } from '../dataplane/targets.ts';
import { readFlowsFrom } from '../linux/conntrack.ts';
import { jhash } from '../linux/jhash.ts';
import { NETLINK_NETFILTER } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import { encode, PROTOCOLS, Type } from '../linux/nftables/sets.ts';
import type { Inspector } from './inspector.ts';

const MOST_FLOWS = 100;

const socket = new NetlinkSocket(NETLINK_NETFILTER);

const listenerOf = ({ rules }: Inspector, { vip, protocol, port }: TraceQuestion): NodeListener | undefined =>
  rules.inForceAt({ vip: parseAddress(vip)!, protocol, port });

function traced(
  { endpoints }: Inspector,
  listener: NodeListener,
  { address, port, node }: Pick<Target, 'address' | 'port' | 'node'>,
): TracedBackend {
  return { address: address.text, port, node, pod: endpoints?.podAt(listener, address.text) };
}

/** The bytes that the kernel hashes for the fields of `clientOf`. Undefined if they include an unknown client port. */
function hashedOf(
  client: Address,
  clientPort: number | undefined,
  { affinitySeconds }: NodeListener,
): Buffer | undefined {
  const type = Type[client.family];
  if (affinitySeconds) return Buffer.from(encode([type], [client]), 'latin1');
  return clientPort ? Buffer.from(encode([type, Type.port], [client, clientPort]), 'latin1') : undefined;
}

/** The bytes that pick a direct Service's slot when a per-client limit makes the slot depend on the client alone. */
function hashedByClient(address: Address): Buffer {
  const { family, first } = subnetOf({ address, prefixLength: CLIENT_PREFIX[address.family] });
  return Buffer.from(Type[family].encode(addressOf(family, first)), 'latin1');
}

/** The other node that takes a direct Service's flow. */
function ownerOf({ route, protocol, affinitySeconds }: NodeListener, hashed: Buffer): string | undefined {
  const search = new Search(route!, protocol === 'TCP' && !affinitySeconds ? 'connection' : 'session');
  const slot = jhash(hashed, search.slots, route!.seed);
  return search.hopsOf('entry').find(({ first, last }) => first <= slot && slot <= last)?.node;
}

/** The backend that a flow's hash picks. Undefined if the flow falls into the share that a route refuses. */
function targetFor(hashed: Buffer, among: Target[], { refusedShare }: NodeListener): Target | undefined {
  const { targets, shares } = sharesOf(among, refusedShare);
  const point = jhash(hashed, SHARE_HASH.modulus, SHARE_HASH.seed);
  const { offset, count } = shares?.find(({ limit }) => point < limit) ?? { offset: 0, count: targets.length };
  return count > 0 ? targets[offset + jhash(hashed, count, CHOICE_SEED)] : undefined;
}

export function outcomeOf(inspector: Inspector, question: TraceQuestion): RuleOutcome {
  const [listener, client] = [listenerOf(inspector, question), parseAddress(question.client)!];
  if (!listener) return { is: 'dropped', reason: 'undeclared_port' };
  const { vip, admits, denies, targets, localTargets = [], route } = listener;
  const own = denies?.find((range) => contains(range, client));
  const denial = inspector.denyLists.denialOf(vip, client) ?? (own && { range: formatRange(own) });
  if (denial) return { is: 'dropped', reason: 'denied', ...denial };
  if (admits && !admits.some((range) => contains(range, client))) return { is: 'dropped', reason: 'source_range' };
  if (!targets) return { is: 'left', to: listener.isProxied ? 'HAProxy' : 'kube-proxy' };
  const [first] = targets;
  if (!first) return { is: 'dropped', reason: 'no_backend' };

  const hashed = hashedOf(client, question.clientPort, listener);
  const isOutside = !question.isInside;
  const onlyNode = targets.every(({ node, via }) => via && node === first.node) ? first.node : undefined;
  const forSlot = route?.byClient ? hashedByClient(client) : hashed;
  const owner = route && forSlot ? ownerOf(listener, forSlot) : onlyNode;
  if (isOutside && owner && owner !== inspector.node) return { is: 'handed', node: owner };
  const staysHere = isOutside && localTargets.length > 0 && (!route || forSlot);
  const among = staysHere ? localTargets : targets;
  const chosen = hashed ? [targetFor(hashed, among, listener) ?? []].flat() : among;
  if (chosen.length === 0) return { is: 'dropped', reason: 'no_backend' };
  return { is: 'translated', backends: chosen.map((target) => traced(inspector, listener, target)) };
}

/** The settings that have lately dropped the client's packets here. */
export async function droppersOf(inspector: Inspector, question: TraceQuestion): Promise<ClientDrop[]> {
  const [listener, { text }] = [listenerOf(inspector, question), parseAddress(question.client)!];
  const dropped = listener ? await inspector.traffic.droppedClients(listener.claim) : [];
  return dropped.flatMap(({ client, by }) => (client === text ? by : []));
}

/** The client's flows that this node has DNATed, and that are still in conntrack. */
export async function flowsOf(
  inspector: Inspector,
  question: TraceQuestion,
): Promise<Inspections['trace']['answer']['flows']> {
  const [listener, client] = [listenerOf(inspector, question), parseAddress(question.client)!];
  if (!listener) return [];
  const flows = await readFlowsFrom(socket, client.family, [client], ({ original, reply }) => {
    const { source, sourcePort, destination, protocol, port } = original;
    const isAsked = source.text === client.text && sourcePort === (question.clientPort ?? sourcePort);
    const isForListener =
      destination.text === listener.vip.text && protocol === PROTOCOLS[listener.protocol] && port === listener.port;
    if (!isAsked || !isForListener || reply.source.text === destination.text) return undefined;
    return {
      clientPort: sourcePort,
      backend: traced(inspector, listener, { address: reply.source, port: reply.sourcePort }),
    };
  });
  return flows.slice(0, MOST_FLOWS);
}
