/** Connects to a live check's Service from where the command runs. */
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { sleep } from '../../../lib/waiting.ts';
import { replyOf, SERVICE_PORT, type TrialStep, TARGET_PORTS } from './objects.ts';
import type { Trial } from './trial.ts';

/** Timeout for one connection, long enough to retransmit one lost packet. */
const ANSWER_MS = 2500;
const AT_ONCE = 20;
const PAUSE_MS = 100;

export interface Survey {
  host: string;
  /** The nodes whose pod never answered. */
  unreached: string[];
  /** Whether any connection of the last round failed, or got an unexpected reply. */
  isLossy: boolean;
  /** Whether this machine cannot send to the address at all. */
  hasNoRoute: boolean;
}

const NO_ROUTE = ['ENETUNREACH', 'EADDRNOTAVAIL', 'EAFNOSUPPORT'];

/** Connects once, and returns the server's reply or the error code. */
const ask = (host: string): Promise<string> =>
  text(connect({ host, port: SERVICE_PORT, signal: AbortSignal.timeout(ANSWER_MS) })).catch(
    (error: NodeJS.ErrnoException) => error.code ?? '',
  );

/**
 * Connects in rounds until the pod on each of `nodes` has answered and a whole round gets only their replies. Gives up
 * once no new pod has answered for `patienceMs`, or if there is no route.
 */
export async function survey(
  trial: Trial,
  step: TrialStep,
  host: string,
  nodes: string[],
  patienceMs: number,
): Promise<Survey> {
  const expected = new Map(nodes.map((node) => [replyOf(TARGET_PORTS[step], trial.nodes.indexOf(node)), node]));
  const unreached = new Set(nodes);
  const { signal } = trial.settings;
  for (let deadline = performance.now() + patienceMs; ; await sleep(PAUSE_MS, signal)) {
    signal.throwIfAborted();
    const replies = await Promise.all(Array.from({ length: AT_ONCE }, () => ask(host)));
    for (const reply of replies)
      if (unreached.delete(expected.get(reply) ?? '')) deadline = performance.now() + patienceMs;
    const isLossy = replies.some((reply) => !expected.has(reply));
    const hasNoRoute = replies.every((reply) => NO_ROUTE.includes(reply));
    if (hasNoRoute || (!isLossy && unreached.size === 0) || performance.now() > deadline)
      return { host, unreached: [...unreached], isLossy, hasNoRoute };
  }
}
