/** The step that says what the nodes have counted for a claim in the last minute. */
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { keyOf } from '../../api/kubernetes.ts';
import type { Reason } from '../../api/reasons.ts';
import {
  addCounts,
  type ClientDrop,
  type DroppedClient,
  type TrafficCounts,
  type TrafficRow,
} from '../../api/traffic.ts';
import { firstFew, someOf, tidy } from '../../api/values/text.ts';
import { Agents, describeMissing, MissingPermissionError } from '../agents.ts';
import type { Connection } from '../connection.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';
import { targetPortsOf } from './pods.ts';

/** The most agents to query. The claim's holders, standbys and backend nodes come first. */
const MOST_ASKED = 64;
/**
 * Packets for unknown connections are reported only above this ratio to new connections, since a few stray packets
 * follow any closed connection.
 */
const LOST_SHARE = 0.01;

interface Observation {
  reason: Reason;
  text: string;
}

const counted = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
const sumOf = (rows: TrafficRow[]): TrafficCounts => rows.reduce((sum, { counts }) => addCounts(sum, counts), {});

function failuresOf(rows: TrafficRow[], targetsOf: (row: TrafficRow) => string): Observation[] {
  const ports = tidy(rows.map(({ port, protocol }) => `${port}/${protocol}`));
  return ports.flatMap((name) => {
    const own = rows.filter(({ port, protocol }) => `${port}/${protocol}` === name);
    const { connections = 0, unanswered = 0, refused = 0 } = sumOf(own);
    if (unanswered === 0) return [];
    const pods = tidy(own.flatMap(({ pod = 'HAProxy', counts }) => (counts.unanswered ? pod : []))).sort();
    const [isRefusal, isAll] = [refused * 2 > unanswered, unanswered >= connections];
    const who = isAll && pods.length > 1 ? 'the pods' : someOf(pods, 3);
    const share = !isAll ? `${unanswered} of ${connections}` : 'all';
    const what = isRefusal ? `refused ${share}` : `left ${share} unanswered`;
    return { reason: isRefusal ? 'PodsRefuse' : 'PodsSilent', text: `${who} ${what} on port ${targetsOf(own[0]!)}` };
  });
}

function dropsOf(rows: TrafficRow[], clients: DroppedClient[]): Observation[] {
  const sum = {
    connections: 0,
    source_range: 0,
    denied: 0,
    limit: 0,
    no_backend: 0,
    not_forwarded: 0,
    unknown_connection: 0,
    ...sumOf(rows),
  };
  const dropped = (count: number, ...settings: ClientDrop[]): string => {
    const own = tidy(clients.flatMap(({ client, by }) => (settings.includes(by) ? client : []))).sort();
    return `dropped ${counted(count, 'packet')}${own.length > 0 ? `, from ${someOf(own)}` : ''}`;
  };
  const all: [count: number, Reason, text: string][] = [
    [sum.source_range, 'ClientsDropped', `the source ranges ${dropped(sum.source_range, 'source_range')}`],
    [sum.denied, 'ClientsDenied', `the deny lists ${dropped(sum.denied, 'denied')}`],
    [sum.limit, 'ClientsLimited', `the limits ${dropped(sum.limit, 'connection_limit', 'connection_rate')}`],
    [sum.no_backend, 'NoEndpoints', `no pod was there for ${counted(sum.no_backend, 'packet')}`],
    [sum.not_forwarded, 'NotForwarded', `nothing forwarded ${counted(sum.not_forwarded, 'packet')}`],
    [
      Number(sum.unknown_connection > sum.connections * LOST_SHARE),
      'ConnectionsLost',
      `${counted(sum.unknown_connection, 'packet')} belonged to no known connection`,
    ],
  ];
  return all.flatMap(([count, reason, text]) => (count > 0 ? { reason, text } : []));
}

function nodesFor(claim: LoadBalancerClaim, snapshot: Snapshot, all: string[]): string[] {
  const pods = snapshot.readyPodsOf(claim).flatMap(({ node }) => node ?? []);
  const holders = snapshot.bindingsOf(claim).flatMap(({ spec, status }) => [status?.node ?? '', ...spec.nodes]);
  const known = new Set(all);
  return tidy([...holders, ...pods, ...all]).filter((node) => known.has(node));
}

async function stepOf(
  claim: LoadBalancerClaim,
  connection: Connection,
  snapshot: Snapshot,
): Promise<Check | undefined> {
  const agents = await Agents.find(connection);
  const nodes = nodesFor(claim, snapshot, agents.nodes);
  const isSilent = (node: string): boolean => snapshot.members.some(({ name, silence }) => name === node && silence);
  const asked = nodes.filter((node) => !isSilent(node)).slice(0, MOST_ASKED);
  if (asked.length === 0) return undefined;
  const { answers, missing } = await agents.askAll(asked, 'lastMinute', { claim: keyOf(claim.metadata) });
  const details = firstFew(missing.map(describeMissing), 3);
  if (answers.size === 0) return { name: 'Traffic', level: 'skipped', message: 'no agent answers', details };
  if (asked.length < nodes.length) details.push(`counted on ${asked.length} of ${nodes.length} nodes`);

  const rows = [...answers.values()].flatMap((answer) => answer.rows);
  const clients = [...answers.values()].flatMap(({ droppedClients }) => droppedClients);
  const targetsOf = (row: TrafficRow): string =>
    (row.set ? [] : targetPortsOf(claim, snapshot, row)).join(' or ') || `${row.port}`;
  const observations = [...failuresOf(rows, targetsOf), ...dropsOf(rows, clients)];
  const [{ connections = 0, unanswered = 0 }, [first, ...rest]] = [sumOf(rows), observations];
  const message = `${connections ? counted(connections, 'connection') : 'no connection'} in the last minute`;
  if (!first) return { name: 'Traffic', level: 'ok', message, details };
  return {
    name: 'Traffic',
    level: connections > 0 && unanswered >= connections ? 'problem' : 'warning',
    reason: first.reason,
    message: `${message}, and ${first.text}`,
    details: [
      ...firstFew(
        rest.map(({ text }) => text),
        6,
      ),
      ...details,
    ],
    fix: fixFor(first.reason),
  };
}

/** Returns undefined if the claim has no backend or no address, or if there is no agent to ask. */
export async function trafficStep(
  claim: LoadBalancerClaim | undefined,
  { connection, snapshot }: { connection: Connection; snapshot: Snapshot },
): Promise<Check | undefined> {
  if (!claim?.spec.backend || !claim.status?.addresses) return undefined;
  return stepOf(claim, connection, snapshot).catch((error: unknown): Check => {
    if (!(error instanceof MissingPermissionError)) throw error;
    return { name: 'Traffic', level: 'skipped', message: error.message };
  });
}
