import { setMaxListeners } from 'node:events';
import type { Server } from 'node:http';
import framework, { type ResourceEvent, ResourceEventType, ResourceMetaImpl } from '@dot-i/k8s-operator';
import { apiVersionOf, type Kind } from '../api/kinds.ts';
import type { Resource } from '../api/kubernetes.ts';
import { Client, type ClientOptions } from './client.ts';
import { type HealthAddress, serveHealth } from '../lib/health.ts';
// Makes the framework merge KUBECONFIG as kubectl does.
import './kubeconfig.ts';
import type { Logger } from '../lib/log.ts';
import { Queue } from '../lib/queue.ts';
import { Store } from './store.ts';
import { Transport } from './transport.ts';
import { Watch, type WatchScope } from './watch.ts';

// It is a CommonJS module, whose default export some loaders unwrap and others do not.
const Operator = framework.default ?? framework;

/** A Lease renewal that takes longer than this is better repeated on a new connection. */
const LEASE_TIMEOUT_MS = 4000;

export interface OperatorSettings {
  /** The namespace that Berth is installed in. */
  namespace: string;
  health?: HealthAddress;
}

/** Starts a watch that fills the store, and resolves at its first complete list. `until` ends it early. */
export type Follow = <T extends Resource>(store: Store<T>, scope?: WatchScope, until?: AbortSignal) => Promise<void>;

/**
 * The base of the controller and the agent. It keeps the framework's life cycle, kubeconfig and logger, and replaces
 * its watches, which end the process on an error and miss deletions. None of the framework's write helpers is used:
 * they only log a failure.
 */
export abstract class BerthOperator extends Operator {
  protected readonly log: Logger;
  /** For Leases alone, so that a renewal never waits behind other requests. */
  protected readonly leaseClient: Client;
  readonly #transport = new Transport(this.kubeConfig);
  readonly #leaseTransport = new Transport(this.kubeConfig);
  readonly #stopping = new AbortController();
  readonly #tasks: Promise<void>[] = [];
  readonly #health?: HealthAddress;
  #server?: Server;

  constructor(settings: OperatorSettings, log: Logger) {
    super(log);
    this.log = log;
    this.#health = settings.health;
    this.leaseClient = new Client(this.#leaseTransport, { timeoutMs: LEASE_TIMEOUT_MS });
  }

  protected abstract whyNotReady(): string | undefined;

  /** Aborted when the operator stops. */
  protected get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  override async start(): Promise<void> {
    if (this.#health) this.#server = await serveHealth(this.#health, () => this.whyNotReady());
    await super.start();
  }

  override stop(): void {
    this.#stopping.abort();
  }

  /** Stops, and waits for the background tasks to finish their last step. */
  async shutDown(): Promise<void> {
    this.stop();
    await Promise.all(this.#tasks);
    this.#server?.close();
    this.#transport.close();
    this.#leaseTransport.close();
  }

  protected inBackground(task: Promise<void>): void {
    this.#tasks.push(task);
  }

  /** A client and watches that all end with the signal. */
  protected connect(options: ClientOptions & { signal: AbortSignal }): { client: Client; follow: Follow } {
    setMaxListeners(0, options.signal);
    const client = new Client(this.#transport, options);
    const follow: Follow = (store, scope = {}, until) => {
      const signal = until ? AbortSignal.any([options.signal, until]) : options.signal;
      void new Watch(new Client(this.#transport, { ...options, signal }), store, scope).run(this.log, signal);
      return store.listed;
    };
    return { client, follow };
  }

  /** The framework's way to watch, made safe: supervised, keyed, retried, and resolved at the first complete list. */
  protected override async watchResource(
    group: string,
    version: string,
    plural: string,
    onEvent: (event: ResourceEvent) => Promise<void>,
    namespace?: string,
  ): Promise<void> {
    const kind: Kind = { group, version, plural, kind: plural };
    const store = new Store(kind);
    const queue = new Queue(plural, 1, this.log);
    const latest = new Map<string, ResourceEvent>();
    store.onChange((key, now, before) => {
      const object = { apiVersion: apiVersionOf(kind), kind: plural, ...(now ?? before) } as ResourceEvent['object'];
      // An object is new to the handler until that has taken its first event.
      const isNew = before?.metadata.uid !== now?.metadata.uid || latest.get(key)?.type === ResourceEventType.Added;
      const changed = isNew ? ResourceEventType.Added : ResourceEventType.Modified;
      const type = now ? changed : ResourceEventType.Deleted;
      latest.set(key, { type, object, meta: ResourceMetaImpl.createWithPlural(plural, object) });
      queue.add(key);
    });
    queue.start(async (key) => {
      const event = latest.get(key);
      if (event) await onEvent(event);
      if (latest.get(key) === event) latest.delete(key);
    }, this.signal);
    await this.connect({ signal: this.signal }).follow(store, { namespace });
  }
}
