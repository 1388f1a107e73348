/** `berth status`: pools, addresses, agents, BGP sessions, and whatever is not Ready. */
import { FAMILIES } from '../../api/values/address.ts';
import { usesL2 } from '../../api/bgp.ts';
import { Kinds } from '../../api/kinds.ts';
import { printable, quote, someOf, tidy } from '../../api/values/text.ts';
import { isDrained } from '../../core/placement/node-conditions.ts';
import { isPod } from '../../core/ipam/claim-state.ts';
import { sleep } from '../../lib/waiting.ts';
import { messageOf } from '../../lib/log.ts';
import { same } from '../../lib/same.ts';
import type { Connection } from '../connection.ts';
import { readGatewayFaults } from '../gateways.ts';
import { checkController, missingCrds, readInstallation } from '../installation.ts';
import { ageOf, type Format, print, table } from '../output.ts';
import { isTerminal, redraw, untilInterrupted } from '../screen.ts';
import { Snapshot } from '../snapshot.ts';
import { findingsOf } from './findings.ts';

const BAR = 20;
/** Each poll lists the whole cluster, so `--watch` pauses `restFactor` times as long as the poll took. */
const WATCH = { leastMs: 1000, restFactor: 4 };

export interface StatusSettings {
  /** The namespace to show. If absent, all are shown. */
  namespace?: string;
  format?: Format;
  isWide?: boolean;
}

interface StatusReport {
  data: { notReady: unknown[] };
  lines: () => string[];
}

function bar(used: string, free: string | undefined): string {
  const total = BigInt(used) + BigInt(free ?? 0);
  if (free === undefined || total === 0n) return '';
  const filled = Math.max(Number(used !== '0'), Number((BigInt(used) * BigInt(BAR)) / total));
  return `[${'#'.repeat(filled).padEnd(BAR, '.')}] ${(BigInt(used) * 100n) / total}%`;
}

const poolsOf = ({ pools }: Snapshot) =>
  pools.flatMap(({ metadata, status }) =>
    FAMILIES.flatMap((family) => {
      const usage = status?.[family === 'IPv4' ? 'ipv4' : 'ipv6'];
      return usage ? { name: metadata.name, family, ...usage } : [];
    }),
  );

const addressesOf = ({ inUse, inventory }: Snapshot, namespace: string | undefined) =>
  inUse
    .map(({ address, binding: { spec, status } }) => {
      const claimStates = inventory.allocations
        .claimsOn(address)
        .filter((claimState) => !namespace || claimState.namespace === namespace);
      return {
        address: address.text,
        pool: spec.pool,
        stranded: !inventory.pools.listing(address),
        announce: spec.announce ?? ['L2'],
        holder: status?.node,
        interface: status?.interface,
        standbys: spec.nodes.filter((node) => node !== (status?.node ?? spec.nodes[0])),
        claims: claimStates.filter((claimState) => !isPod(claimState)).map(({ key }) => key),
        pods: claimStates.filter(isPod).length,
        forwarding: tidy(claimStates.map(({ mode = '' }) => mode)),
        lastMove: spec.moves?.at(-1),
      };
    })
    .filter(({ claims, pods }) => !namespace || claims.length + pods > 0);

const agentsOf = ({ members, bindings }: Snapshot) =>
  members.map(({ name, labels, agent, report, silence, proxy = false, links }) => ({
    node: name,
    state: report ? (silence ? 'silent' : agent) : 'none',
    drained: isDrained(labels),
    addresses: [...bindings.values()].filter(({ status }) => status?.node === name).length,
    haproxy: proxy && agent === 'live',
    interfaces: links.map((link) => (link.carrier ? link.name : `${link.name} (no carrier)`)),
  }));

const sessionsOf = ({ bgpPeers }: Snapshot) =>
  bgpPeers.flatMap(({ metadata, status }) =>
    (status?.sessions ?? []).map((session) => ({ peer: metadata.name, ...session })),
  );

async function readStatus(connection: Connection, { namespace, isWide }: StatusSettings): Promise<StatusReport> {
  if ((await missingCrds(connection)).length > 0) throw new Error("Berth's CRDs are missing; run berth doctor");
  const [snapshot, installation] = await Promise.all([Snapshot.read(connection), readInstallation(connection)]);
  connection.require(Kinds.claim);
  const mayReadNamespaces = !connection.forbidden.has(Kinds.namespace.plural);
  if (namespace && mayReadNamespaces && !snapshot.inventory.namespaceLabels(namespace))
    throw new Error(`namespace ${quote(namespace)} not found`);
  const controller = await checkController(connection, installation);
  const data = {
    pools: poolsOf(snapshot),
    addresses: addressesOf(snapshot, namespace),
    agents: agentsOf(snapshot),
    sessions: sessionsOf(snapshot),
    ...findingsOf(snapshot, {
      namespace,
      installation,
      controller,
      gatewayFaults: await readGatewayFaults(connection),
    }),
  };
  const section = (head: string, rows: string[][], empty: string, kind?: { plural: string }): string[] => {
    if (kind && connection.forbidden.has(kind.plural)) return [`You may not read ${kind.plural}.`, ''];
    return [...(rows.length > 0 ? table(head.split(','), rows) : [empty]), ''];
  };
  const where = namespace ? ` in namespace ${namespace}; -A shows all` : '';
  const verdict = data.warnings.length > 0 ? 'Apart from the warnings, all is Ready' : 'Everything is Ready';
  const lines = (): string[] =>
    [
      section(
        'POOL,FAMILY,USAGE,USED,FREE,PORTS USED',
        data.pools.map(({ name, family, used, free, portsUsed }) => [
          name,
          family,
          bar(used, free),
          used,
          free ?? '',
          `${portsUsed}`,
        ]),
        'No VipPool is in use.',
        Kinds.pool,
      ),
      section(
        `ADDRESS,POOL,HOLDER,STANDBYS,USED BY${isWide ? ',INTERFACE,FORWARDING,LAST MOVE' : ''}`,
        data.addresses.map(
          ({ address, pool, stranded, announce, holder, standbys, claims, pods, lastMove, ...more }) => [
            address,
            stranded ? `(none; was ${pool})` : pool,
            ...(usesL2({ announce }) ? [holder ?? '', standbys.join()] : [announce[0] ? '(BGP)' : '(routed)', '']),
            pods > 0 ? `${pods} pod${pods > 1 ? 's' : ''}` : someOf(claims, isWide ? Infinity : 3),
            ...(isWide
              ? [
                  more.interface ?? '',
                  more.forwarding.join(),
                  lastMove ? `${ageOf(lastMove.at)} ago (${lastMove.reason})` : '',
                ]
              : []),
          ],
        ),
        `No address is in use${where}.`,
        Kinds.binding,
      ),
      section(
        'NODE,AGENT,ADDRESSES,HAPROXY,INTERFACES',
        data.agents.map(({ node, state, drained, addresses, haproxy, interfaces }) => [
          node,
          drained ? `${state}, drained` : state,
          `${addresses}`,
          haproxy ? 'up' : 'down',
          someOf(interfaces),
        ]),
        'The cluster has no nodes.',
        [Kinds.lease, Kinds.berthNode].find(({ plural }) => connection.forbidden.has(plural)) ?? Kinds.node,
      ),
      snapshot.bgpPeers.length === 0
        ? []
        : section(
            'BGP PEER,NODE,SESSION,BFD,UP FOR,FLAPS,FAMILIES,CAUSE',
            data.sessions.map(({ peer, node, state, bfd = '', upSince, flaps = 0, families, cause = '' }) => [
              peer,
              node,
              state,
              bfd,
              upSince ? ageOf(upSince) : '',
              `${flaps}`,
              families.join(),
              cause,
            ]),
            'No node has a BGP session.',
          ),
      data.reserved.length > 0 ? section('RESERVED,ADDRESS,PORTS', data.reserved.map(Object.values), '') : [],
      data.warnings.length > 0 ? section('WARNING,REASON,MESSAGE', data.warnings.map(Object.values), '') : [],
      section('NOT READY,REASON,MESSAGE', data.notReady.map(Object.values), `${verdict}${where}.`),
    ]
      .flat()
      .slice(0, -1);
  return { data, lines };
}

/** Returns whether everything is Ready. */
export async function status(connection: Connection, settings: StatusSettings): Promise<boolean> {
  const { data, lines } = await readStatus(connection, settings);
  print(data, settings.format, lines);
  return data.notReady.length === 0;
}

/** Shows the status again whenever it changes, and keeps going through an outage of the API server. */
export async function watchStatus(connection: Connection, settings: StatusSettings): Promise<void> {
  const signal = untilInterrupted();
  for (let last: object | undefined; !signal.aborted;) {
    const started = performance.now();
    try {
      const { data, lines } = await readStatus(connection, settings);
      if (!same(data, last) || (isTerminal() && !settings.format)) redraw(data, settings.format, lines);
      last = data;
    } catch (error) {
      if (!last) throw error;
      console.error(`berth: ${printable(messageOf(error))}`);
    }
    await sleep(Math.max(WATCH.leastMs, (performance.now() - started) * WATCH.restFactor), signal);
  }
}
