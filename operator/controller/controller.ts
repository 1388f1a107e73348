import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { hostname } from 'node:os';
import { ELECTION_LEASE } from '../api/names.ts';
import { Election, type Term } from '../kube/election.ts';
import { Events } from '../kube/events.ts';
import { BerthOperator } from '../kube/operator.ts';
import type { Logger } from '../lib/log.ts';
import { Queue } from '../lib/queue.ts';
import { BgpPeerReconciler } from './bgp-peer/reconciler.ts';
import { BindingReconciler } from './binding/reconciler.ts';
import { Acknowledgements } from './cache/acknowledgements.ts';
import { Cluster } from './cache/cluster.ts';
import { ClaimReconciler } from './claim/reconciler.ts';
import type { Context, ControllerSettings } from './context.ts';
import { DhcpLeaseReconciler } from './dhcp-lease/reconciler.ts';
import { EgressReconciler } from './egress/reconciler.ts';
import { ExternalIpam } from './ipam/external-ipam.ts';
import { LeaderLease } from './leader-lease.ts';
import { reportCluster } from './metrics.ts';
import { NodeReconciler } from './node/reconciler.ts';
import { PodReconciler } from './pod/reconciler.ts';
import { PoolReconciler } from './pool/reconciler.ts';
import { RebalanceReconciler } from './rebalance/reconciler.ts';
import { ServiceReconciler } from './service/reconciler.ts';

/** Requests in flight for each kind: enough to hide the API server's latency, and few enough not to crowd it. */
const WORKERS = 8;

/** Stands for election. Each term starts from complete lists, and leaves nothing to the next. */
export class Controller extends BerthOperator {
  readonly #settings: ControllerSettings;
  readonly #election: Election;
  #term?: { signal: AbortSignal; lease: LeaderLease; listed: boolean };

  constructor(settings: ControllerSettings, log: Logger) {
    super(settings, log);
    this.#settings = settings;
    const lease = { namespace: settings.electionNamespace, name: ELECTION_LEASE };
    const identity = `${hostname()}_${randomUUID()}`;
    this.#election = new Election(this.leaseClient, { lease, identity, leaseSeconds: settings.electionSeconds }, log);
  }

  protected init(): Promise<void> {
    const candidacy = new AbortController();
    const resign = async (): Promise<void> => {
      await once(this.signal, 'abort');
      if (this.#term?.signal.aborted === false) await this.#term.lease.withdraw();
      candidacy.abort();
    };
    void resign();
    this.inBackground(this.#election.run((term) => void this.#lead(term), candidacy.signal));
    return Promise.resolve();
  }

  protected whyNotReady(): string | undefined {
    if (!this.#election.contacted) return 'the election Lease has not been read yet';
    return this.#term?.signal.aborted === false && !this.#term.listed ? 'the first lists are not complete' : undefined;
  }

  async #lead(term: Term): Promise<void> {
    const [log, settings] = [this.log, this.#settings];
    const { client, follow } = this.connect({ signal: term.signal, beforeWrite: term.assertCurrent });
    const current = { signal: term.signal, lease: new LeaderLease(this.leaseClient, settings, log), listed: false };
    this.#term = current;
    current.lease.hold(AbortSignal.any([term.signal, this.signal]));

    const queue = (name: string): Queue => new Queue(name, WORKERS, log);
    const [cluster, claimQueue, releasing] = [new Cluster(), queue('claims'), new Set<string>()];
    const context: Context = {
      settings,
      term,
      log,
      client,
      events: new Events(client, 'berth-controller', log),
      cluster,
      acknowledgements: new Acknowledgements(cluster),
      undecided: { has: (key) => claimQueue.isBusyWith(key) },
      releasing,
    };
    const ipam = new ExternalIpam(context);
    const reconcilers = [
      new NodeReconciler(context, queue('leases')),
      new ClaimReconciler(context, claimQueue, ipam),
      new ServiceReconciler(context, queue('services')),
      new PodReconciler(context, queue('pods')),
      new PoolReconciler(context, queue('pools'), ipam),
      new EgressReconciler(context, queue('egress')),
      new DhcpLeaseReconciler(context, queue('dhcp-leases')),
      new BgpPeerReconciler(context, queue('bgp-peers')),
      new RebalanceReconciler(context, queue('rebalance')),
      new BindingReconciler(context, { update: queue('bindings'), create: queue('new-bindings') }, ipam, releasing),
    ];

    await cluster.follow(follow, settings.namespace);
    current.listed = true;
    log.info('the lists are complete; reconciling');
    reportCluster(cluster, term.signal);
    for (const reconciler of reconcilers) reconciler.start(term.signal);
  }
}
