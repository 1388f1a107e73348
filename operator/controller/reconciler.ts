import type { Outcome, Queue } from '../lib/queue.ts';
import type { Context } from './context.ts';

/** The base class of the reconcilers. A subclass's constructor subscribes to the caches, and fills its own queue. */
export abstract class Reconciler {
  protected readonly context: Context;
  protected readonly queue: Queue;

  constructor(context: Context, queue: Queue) {
    this.context = context;
    this.queue = queue;
  }

  /** Starts the queue's workers. Call it once the caches are complete. */
  start(signal: AbortSignal): void {
    this.queue.start((key) => this.reconcile(key), signal);
  }

  protected abstract reconcile(key: string): Promise<Outcome>;
}
