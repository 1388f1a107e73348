/** `berth top`: the traffic of each Service, or of each pod and node of one. */
import { backendServicesOf, type LoadBalancerClaim } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import { type EndpointSlice, keyOf, namedBy } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import { setKeyOf } from '../../api/traffic.ts';
import { firstFew, printable } from '../../api/values/text.ts';
import { type ReadyPod, readyPodsOf } from '../../core/forwarding/faulty-pods.ts';
import { sleep } from '../../lib/waiting.ts';
import { Agents, describeMissing } from '../agents.ts';
import type { Connection } from '../connection.ts';
import { type Format, print } from '../output.ts';
import { isTerminal, redraw, untilInterrupted } from '../screen.ts';
import { claimOf, type NamedTarget, type WITH_CLAIM } from '../target.ts';
import { RateFeed, type Rates } from './rates.ts';
import { type RateLine, RateTable, sumBy } from './view.ts';

/** How often the lists of agents, Services and pods are read again. */
const REFRESH_MS = 15_000;

export interface TopSettings {
  target?: NamedTarget<(typeof WITH_CLAIM)[number] | 'set'>;
  /** The namespace to show. If absent, all are shown. */
  namespace?: string;
  everyMs: number;
  once?: boolean;
  format?: Format;
}

/** What `top` shows: the claim to ask the agents about, if any, and how to group their rows into tables. */
interface TopSubject {
  claim?: string;
  tablesOf: (rows: Rates['rows']) => Record<string, RateLine[]>;
}

async function overview(connection: Connection, namespace: string | undefined): Promise<TopSubject> {
  const claims = await connection.list(Kinds.claim, { namespace, labelSelector: `${Label.source}!=pod` });
  const idle = claims.flatMap(({ metadata, spec }) => (spec.backend ? keyOf(metadata) : []));
  return { tablesOf: (rows) => ({ services: sumBy(rows, ({ claim }) => claim, idle) }) };
}

async function readyPodsIn(
  { metadata: { namespace = '' }, spec, status = {} }: LoadBalancerClaim,
  connection: Connection,
): Promise<ReadyPod[]> {
  const slices = new Map<string, EndpointSlice[]>();
  for (const key of backendServicesOf(namespace, spec, status.routes)) {
    const service = namedBy(key);
    slices.set(
      key,
      await connection.list(Kinds.endpointSlice, {
        namespace: service.namespace,
        labelSelector: `${Label.serviceName}=${service.name}`,
      }),
    );
  }
  return readyPodsOf({ namespace, spec }, status, (key) => slices.get(key) ?? []);
}

async function subjectOf(connection: Connection, { target, namespace }: TopSettings): Promise<TopSubject> {
  if (!target) return overview(connection, namespace);
  const { kind, name } = target;
  const claim = kind === 'set' ? undefined : await claimOf(connection, { kind, name });
  const pods = claim && claim.status?.forwarding?.mode !== 'Proxy' ? await readyPodsIn(claim, connection) : [];
  const nodeOf = new Map(pods.map((pod) => [pod.name, pod.node]));
  return {
    claim: claim ? keyOf(claim.metadata) : setKeyOf(connection.namespace, name.replace(/\.set$/, '')),
    tablesOf: (rows) => ({
      pods: sumBy(rows, ({ pod }) => pod, [...nodeOf.keys()]).map((line) => ({ ...line, node: nodeOf.get(line.name) })),
      nodes: sumBy(rows, ({ node }) => node),
    }),
  };
}

export async function top(connection: Connection, settings: TopSettings): Promise<void> {
  const { namespace, everyMs, once, format } = settings;
  const agents = await Agents.find(connection);
  let subject = await subjectOf(connection, settings);
  if (agents.nodes.length === 0)
    throw new Error(`no agent runs in namespace ${connection.berthNamespace}; run berth doctor`);
  const ending = new AbortController();
  const signal = AbortSignal.any([ending.signal, untilInterrupted()]);
  const feed = new RateFeed(agents, { everyMs, claim: subject.claim, namespace }, signal);
  const views: Record<string, RateTable> = {
    services: new RateTable('SERVICE'),
    pods: new RateTable('POD'),
    nodes: new RateTable('NODE'),
  };
  try {
    for (let refreshedAt = performance.now(); !signal.aborted; await sleep(everyMs, signal)) {
      const { rows, missing } = await feed.read();
      if (signal.aborted) return;
      if (once && missing.length === agents.nodes.length)
        throw new Error(`no agent answers; ${describeMissing(missing[0]!)}`);
      const tables = subject.tablesOf(rows);
      const forPeople = (): string[] => {
        const drawn = Object.entries(tables).flatMap(([name, lines]) =>
          lines.length > 0 ? ['', ...views[name]!.draw(lines, !once && isTerminal())] : [],
        );
        const idle =
          settings.target || !namespace ? 'No traffic.' : `No Service is in namespace ${namespace}; -A shows all.`;
        return [
          ...firstFew(missing.map(describeMissing), 3).map(printable),
          ...(drawn.length > 0 ? drawn.slice(1) : [idle]),
        ];
      };
      (once ? print : redraw)({ time: new Date().toISOString(), ...tables, missing }, format, forPeople);
      if (once) return;
      if (performance.now() - refreshedAt < REFRESH_MS) continue;
      refreshedAt = performance.now();
      // Keep the previous lists while the API server is unreachable.
      subject = await agents
        .refresh()
        .then(() => subjectOf(connection, settings))
        .catch(() => subject);
    }
  } finally {
    ending.abort();
  }
}
