import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { apiVersionOf, type Kind, Kinds } from '../api/kinds.ts';
import { keyOf, type Metadata } from '../api/kubernetes.ts';
import type { Finding } from '../api/reasons.ts';
import type { Client } from './client.ts';
import { type Logger, messageOf } from '../lib/log.ts';

/** Events are best effort: once this many are queued, further ones are only logged. */
const MOST_WAITING = 2000;

export interface EventSubject {
  kind: Kind;
  metadata: Pick<Metadata, 'name' | 'namespace' | 'uid'>;
}

/** Records Events one at a time, in the background, so that they never hold up real work. */
export class Events {
  readonly #client: Client;
  readonly #component: string;
  readonly #log: Logger;
  readonly #serial = pLimit(1);

  constructor(client: Client, component: string, log: Logger) {
    this.#client = client;
    this.#component = component;
    this.#log = log;
  }

  record(type: 'Normal' | 'Warning', { kind, metadata }: EventSubject, { reason, message }: Finding): void {
    this.#log.log(type === 'Normal' ? 'info' : 'warn', message, { reason, kind: kind.kind, object: keyOf(metadata) });
    if (this.#serial.pendingCount >= MOST_WAITING) return;
    const { name, namespace, uid } = metadata;
    const now = new Date().toISOString();
    const event = {
      metadata: { namespace: namespace ?? 'default', name: `berth.${randomBytes(10).toString('hex')}` },
      involvedObject: { apiVersion: apiVersionOf(kind), kind: kind.kind, name, namespace, uid },
      type,
      reason,
      message: message.slice(0, 1024),
      source: { component: this.#component },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    void this.#serial(() => this.#client.create(Kinds.event, event)).catch((error: unknown) =>
      this.#log.debug('could not record an Event', { error: messageOf(error) }),
    );
  }
}
