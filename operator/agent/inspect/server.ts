/** Answers the `berth` command, which reaches the node's loopback address through the API server's port forwarding. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import * as z from 'zod';
import { namedBy } from '../../api/kubernetes.ts';
import { INSPECT_PATH, type Inspections, mergeRow, type TrafficRow } from '../../api/traffic.ts';
import { parseAddress } from '../../api/values/address.ts';
import { messageOf } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import { capture } from './capture.ts';
import type { Inspector } from './inspector.ts';
import { droppersOf, flowsOf, outcomeOf } from './trace.ts';

const LONGEST_QUESTION = 4096;
const MOST_AT_ONCE = 32;

const address = z.string().refine(parseAddress);
const port = z.int().min(1).max(65_535);

const QUESTIONS: { [K in keyof Inspections]: z.ZodType<Inspections[K]['question']> } = {
  rates: z.object({ everyMs: z.int().min(500), claim: z.string().optional(), namespace: z.string().optional() }),
  lastMinute: z.object({ claim: z.string() }),
  trace: z.object({
    vip: address,
    protocol: z.enum(['TCP', 'UDP', 'SCTP']),
    port,
    client: address,
    clientPort: port.optional(),
    isInside: z.boolean().optional(),
    withFlows: z.boolean().optional(),
  }),
  packets: z.object({ client: address, vip: address }),
};

type Answerer<K extends keyof Inspections> = (
  inspector: Inspector,
  question: Inspections[K]['question'],
  signal: AbortSignal,
) => AsyncGenerator<Inspections[K]['answer']>;

const ANSWERERS: { [K in keyof Inspections]: Answerer<K> } = {
  async *rates({ traffic }, { everyMs, claim, namespace }, signal) {
    const rows = new Map<string, TrafficRow>();
    const take = (row: TrafficRow): void => {
      if (claim) return [row.claim, row.set].includes(claim) ? mergeRow(rows, row) : undefined;
      if (namespace && namedBy(row.claim).namespace !== namespace) return;
      mergeRow(rows, { ...row, claim: row.set ?? row.claim, pod: undefined });
    };
    await traffic.read();
    traffic.subscribers.add(take);
    try {
      for (let since = performance.now(); !signal.aborted;) {
        await sleep(everyMs, signal);
        await traffic.read();
        const answer = { ms: performance.now() - since, rows: [...rows.values()] };
        since += answer.ms;
        rows.clear();
        yield answer;
      }
    } finally {
      traffic.subscribers.delete(take);
    }
  },
  async *lastMinute({ traffic }, { claim }) {
    yield await traffic.lastMinute(claim);
  },
  async *trace(inspector, question) {
    yield {
      outcome: outcomeOf(inspector, question),
      droppedBy: await droppersOf(inspector, question),
      flows: question.withFlows ? await flowsOf(inspector, question) : [],
    };
  },
  packets: capture,
};

let answering = 0;

async function* linesOf<K extends keyof Inspections>(
  kind: K,
  ...[inspector, question, signal]: [Inspector, Inspections[K]['question'], AbortSignal]
): AsyncGenerator<string> {
  try {
    for await (const each of ANSWERERS[kind](inspector, question, signal)) yield `${JSON.stringify(each)}\n`;
  } catch (error) {
    yield `${JSON.stringify({ error: messageOf(error) })}\n`;
  }
}

export async function answer(inspector: Inspector, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const kind = (Object.keys(QUESTIONS) as (keyof Inspections)[]).find((each) => request.url === INSPECT_PATH + each);
  const refuse = (status: number): void => void response.writeHead(status).end();
  if (!kind) return refuse(404);
  if (!(Number(request.headers['content-length']) <= LONGEST_QUESTION)) return refuse(400);
  const { data: question } = QUESTIONS[kind].safeParse(await json(request).catch(() => undefined));
  if (!question) return refuse(400);
  if (answering >= MOST_AT_ONCE) return refuse(429);
  const ending = new AbortController();
  response
    .on('close', () => ending.abort())
    .writeHead(200, { 'content-type': 'application/x-ndjson' })
    .flushHeaders();
  answering++;
  // The pipeline fails only when the client has disconnected.
  await pipeline(linesOf(kind, inspector, question, ending.signal), response).catch(() => undefined);
  answering--;
}
