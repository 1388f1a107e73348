import { setMaxListeners } from 'node:events';
import type { RequestListener } from 'node:http';
import framework, { type ResourceEvent, ResourceEventType, ResourceMetaImpl } from '@dot-i/k8s-operator';
import type { Resource } from '../api/kubernetes.ts';
import { Client, type ClientOptions, type Scope } from './client.ts';
import { type HealthAddress, type HealthServer, serveHealth } from '../lib/health.ts';
// Makes the framework merge KUBECONFIG as kubectl does.
import './kubeconfig.ts';
import type { Logger } from '../lib/log.ts';
import type { Store } from './store.ts';
import { Transport } from './transport.ts';
import { type OnWatchEvent, Watch } from './watch.ts';

// The framework is a CommonJS module, whose default export some loaders unwrap and others do not.
const Operator = framework.default ?? framework;

/** A Lease renewal that takes longer than this is better repeated on a new connection. */
const LEASE_TIMEOUT_MS = 4000;

export interface OperatorSettings {
  /** The namespace that Berth is installed in. */
  namespace: string;
  health?: HealthAddress;
}

/** Starts a watch that fills the store, and resolves at its first complete list. `until` ends it early. */
export type Follow = <T extends Resource>(store: Store<T>, scope?: Scope, until?: AbortSignal) => Promise<void>;

/** The extra arguments that `watchResource` needs to supervise a watch. */
interface Supervision<T extends Resource> {
  /** Receives each complete list, and so notices what was deleted while no watch ran. */
  store: Store<T>;
  selectors: Omit<Scope, 'namespace'>;
  signal: AbortSignal;
}

/**
 * The base class of the controller and the agent. It keeps the framework's life cycle, kubeconfig, logger and events,
 * but replaces its watches, which end the process on an error and miss deletions. The framework's write helpers are not
 * used, as they only log a failure.
 */
export abstract class BerthOperator extends Operator {
  protected readonly log: Logger;
  /** A separate client for Leases, so that a renewal never waits behind other requests. */
  protected readonly leaseClient: Client;
  /** Handles HTTP requests for paths other than health and metrics, if they come from the same machine. */
  protected readonly serveLocally?: RequestListener;
  readonly #transport = new Transport(this.kubeConfig);
  readonly #leaseTransport = new Transport(this.kubeConfig);
  readonly #stopping = new AbortController();
  readonly #tasks: Promise<void>[] = [];
  readonly #health?: HealthAddress;
  #server?: HealthServer;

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
    if (this.#health) this.#server = await serveHealth(this.#health, () => this.whyNotReady(), this.serveLocally);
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

  /** Returns a client and a function that starts watches. The signal ends all their requests and watches. */
  protected connect(options: ClientOptions & { signal: AbortSignal }): { client: Client; follow: Follow } {
    setMaxListeners(0, options.signal);
    const client = new Client(this.#transport, options);
    const follow: Follow = (store, { namespace, ...selectors } = {}, until) => {
      const { group, version, plural } = store.kind;
      const signal = until ? AbortSignal.any([options.signal, until]) : options.signal;
      const onEvent = ({ type, object }: ResourceEvent): Promise<void> =>
        Promise.resolve(store.apply(object as never, type === ResourceEventType.Deleted));
      return this.watchResource(group, version, plural, onEvent, namespace, { store, selectors, signal });
    };
    return { client, follow };
  }

  /** Replaces the framework's watch with one that retries forever. Resolves at the first complete list. */
  protected override watchResource<T extends Resource>(
    group: string,
    version: string,
    plural: string,
    onEvent: (event: ResourceEvent) => Promise<void>,
    namespace?: string,
    supervision?: Supervision<T>,
  ): Promise<void> {
    if (!supervision) throw new Error(`a watch of ${plural} in ${group}/${version} needs a store; use follow`);
    const { store, selectors, signal } = supervision;
    const tell: OnWatchEvent<T> = (type, resource) => {
      const object = resource as unknown as ResourceEvent['object'];
      return onEvent({
        type: type as ResourceEventType,
        object,
        meta: ResourceMetaImpl.createWithPlural(plural, object),
      });
    };
    const client = new Client(this.#transport, { signal });
    void new Watch(client, store, { namespace, ...selectors }, tell).run(this.log, signal);
    return store.listed;
  }
}
