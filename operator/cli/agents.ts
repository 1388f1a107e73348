/** Queries the agents' inspection API by port forwarding, since they listen on their nodes' loopback addresses. */
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { createInterface } from 'node:readline';
import pLimit from 'p-limit';
import { Kinds } from '../api/kinds.ts';
import type { Pod } from '../api/kubernetes.ts';
import { INSPECT_PATH, type Inspections } from '../api/traffic.ts';
import { hasStatus } from '../kube/client.ts';
import { forwardPort } from '../kube/port-forward.ts';
import { messageOf } from '../lib/log.ts';
import type { Connection } from './connection.ts';
import { flagIn } from './installation.ts';

const AGENT_PODS = 'app.kubernetes.io/name=berth,app.kubernetes.io/component=agent';
/** Limits parallel connection attempts, since each makes the API server connect to a kubelet. */
const CONNECTING_AT_ONCE = 32;
const CONNECT_MS = 4000;
const ANSWER_MS = 15_000;

type InspectionKind = keyof Inspections;
type Answer<K extends InspectionKind> = Inspections[K]['answer'];

/** Thrown if the user lacks an RBAC permission that is needed to reach any agent. */
export class MissingPermissionError extends Error {
  constructor(right: string, namespace: string) {
    super(`you may not ${right} in namespace ${namespace}; ask an administrator to bind you to its Role berth-inspect`);
  }
}

export interface MissingNode {
  node: string;
  why: string;
}

const portOf = ({ spec }: Pod): number => Number(flagIn(spec, 'health-port'));

export class Agents {
  readonly #connection: Connection;
  readonly #connecting = pLimit(CONNECTING_AT_ONCE);
  #pods = new Map<string, Pod>();

  private constructor(connection: Connection) {
    this.#connection = connection;
  }

  static async find(connection: Connection): Promise<Agents> {
    const agents = new Agents(connection);
    await agents.refresh();
    return agents;
  }

  get nodes(): string[] {
    return [...this.#pods.keys()].sort();
  }

  /** Reads again which pod is each node's agent. */
  async refresh(): Promise<void> {
    const { client, berthNamespace: namespace } = this.#connection;
    const { items } = await client.list(Kinds.pod, { namespace, labelSelector: AGENT_PODS }).catch((error: unknown) => {
      throw hasStatus(error, 403) ? new MissingPermissionError('list pods', namespace) : error;
    });
    const isRunning = (pod: Pod): number => Number(pod.status?.phase === 'Running' && !pod.metadata.deletionTimestamp);
    const runningLast = items.sort((a, b) => isRunning(a) - isRunning(b));
    this.#pods = new Map(runningLast.flatMap((pod) => (pod.spec.nodeName ? [[pod.spec.nodeName, pod]] : [])));
  }

  /** Yields one agent's answers until the agent ends the stream or the signal aborts. */
  async *stream<K extends InspectionKind>(
    node: string,
    kind: K,
    question: Inspections[K]['question'],
    signal: AbortSignal,
  ): AsyncGenerator<Answer<K>> {
    const ending = new AbortController();
    const end = (): void => ending.abort();
    signal.addEventListener('abort', end);
    try {
      const response = await this.#connecting(() => {
        signal.throwIfAborted();
        return this.#send(node, kind, JSON.stringify(question), ending);
      });
      for await (const line of createInterface({ input: response })) {
        const answer = JSON.parse(line) as Answer<K> | { error: string };
        if ('error' in answer) throw new Error(answer.error);
        yield answer;
      }
    } finally {
      signal.removeEventListener('abort', end);
      end();
    }
  }

  async ask<K extends InspectionKind>(node: string, kind: K, question: Inspections[K]['question']): Promise<Answer<K>> {
    const timeoutMs = ANSWER_MS + CONNECT_MS * (this.#connecting.pendingCount / CONNECTING_AT_ONCE);
    for await (const answer of this.stream(node, kind, question, AbortSignal.timeout(Math.round(timeoutMs))))
      return answer;
    throw new Error('its agent gave no answer');
  }

  /** Asks several agents, and lists those that fail in `missing`. Throws only `MissingPermissionError`. */
  async askAll<K extends InspectionKind>(
    nodes: string[],
    kind: K,
    question: Inspections[K]['question'],
  ): Promise<{ answers: Map<string, Answer<K>>; missing: MissingNode[] }> {
    const outcomes = await Promise.allSettled(nodes.map((node) => this.ask(node, kind, question)));
    const found = { answers: new Map<string, Answer<K>>(), missing: [] as MissingNode[] };
    outcomes.forEach((outcome, index) => {
      if (outcome.status === 'fulfilled') found.answers.set(nodes[index]!, outcome.value);
      else if (outcome.reason instanceof MissingPermissionError) throw outcome.reason;
      else found.missing.push({ node: nodes[index]!, why: messageOf(outcome.reason) });
    });
    return found;
  }

  async #send(node: string, kind: InspectionKind, body: string, ending: AbortController): Promise<IncomingMessage> {
    const [pod, { transport, berthNamespace }] = [this.#pods.get(node), this.#connection];
    if (!pod) throw new Error('it has no agent');
    const timer = setTimeout(() => ending.abort(), CONNECT_MS);
    try {
      const stream = await forwardPort(transport, pod.metadata, portOf(pod), ending.signal);
      const options = { method: 'POST', path: INSPECT_PATH + kind, createConnection: () => stream };
      const [response] = (await once(request(options).end(body), 'response')) as [IncomingMessage];
      if (response.statusCode === 404) throw new Error('its agent is of an earlier release');
      if (response.statusCode !== 200) throw new Error(`its agent answers: ${response.statusMessage}`);
      return response;
    } catch (error) {
      if (hasStatus(error, 403) && messageOf(error).includes('portforward'))
        throw new MissingPermissionError('get and create pods/portforward', berthNamespace);
      throw ending.signal.aborted ? new Error(`no answer in ${CONNECT_MS / 1000} s`, { cause: error }) : error;
    } finally {
      clearTimeout(timer);
    }
  }
}

export const describeMissing = ({ node, why }: MissingNode): string => `${node} is left out: ${why}`;
