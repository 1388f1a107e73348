import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ELECTION_LEASE } from '../api/names.ts';
import { Election, type Term } from '../kube/election.ts';
import { Events } from '../kube/events.ts';
import { BerthOperator } from '../kube/operator.ts';
import type { Logger } from '../lib/log.ts';
import { Queue } from '../lib/queue.ts';
import { BgpPeerReconciler } from './bgp-peer/reconciler.ts';
import { RecordWriter } from './binding/writer.ts';
import { Acknowledgements } from './cache/acknowledgements.ts';
import { Cluster } from './cache/cluster.ts';
import { DepartedPods } from './cache/departed-pods.ts';
import type { Context, ControllerSettings } from './context.ts';
import { DhcpLeaseReconciler } from './dhcp-lease/reconciler.ts';
import { EgressReconciler } from './egress/reconciler.ts';
import { GatewayClassReconciler } from './gateway/class-reconciler.ts';
import { GatewayReconciler } from './gateway/reconciler.ts';
import { RouteReconciler } from './gateway/route-reconciler.ts';
import { ExternalIpam } from './ipam/external-ipam.ts';
import { reportCluster } from './metrics.ts';
import { NetworkPolicyReconciler } from './network-policy/reconciler.ts';
import { EvictionReporter } from './node/evictions.ts';
import { NodeReconciler } from './node/reconciler.ts';
import { loadLedger } from './plan/load.ts';
import { Planner } from './plan/reconciler.ts';
import { PodReconciler } from './pod/reconciler.ts';
import { PoolReconciler } from './pool/reconciler.ts';
import { RebalanceReconciler } from './rebalance/reconciler.ts';
import { ClaimReporter } from './report/reconciler.ts';
import { ServiceReconciler } from './service/reconciler.ts';

/** Workers per queue: enough to hide the API server's latency, and few enough not to overload it. */
const WORKERS = 8;
/** Traffic never waits for a status, so status writes get a smaller share of a busy API server than the record. */
const REPORT_WORKERS = 2;

/** Runs the reconcilers while it is the leader. Each term starts from complete lists, and keeps no earlier state. */
export class Controller extends BerthOperator {
  readonly #settings: ControllerSettings;
  readonly #election: Election;
  #term?: { signal: AbortSignal; listed: boolean };

  constructor(settings: ControllerSettings, log: Logger) {
    super(settings, log);
    this.#settings = settings;
    const lease = { namespace: settings.electionNamespace, name: ELECTION_LEASE };
    const identity = `${hostname()}_${randomUUID()}`;
    this.#election = new Election(this.leaseClient, { lease, identity, leaseSeconds: settings.electionSeconds }, log);
  }

  protected init(): Promise<void> {
    this.inBackground(this.#election.run((term) => void this.#lead(term), this.signal));
    return Promise.resolve();
  }

  protected whyNotReady(): string | undefined {
    if (!this.#election.contacted) return 'the election Lease has not been read yet';
    return this.#term?.signal.aborted === false && !this.#term.listed ? 'the first lists are not complete' : undefined;
  }

  async #lead(term: Term): Promise<void> {
    const [log, settings] = [this.log, this.#settings];
    const { client, follow } = this.connect({ signal: term.signal, beforeWrite: term.assertCurrent });
    const current = (this.#term = { signal: term.signal, listed: false as boolean });
    const queue = (name: string, workers = WORKERS): Queue => new Queue(name, workers, log);
    const [cluster, events] = [new Cluster(), new Events(client, 'berth-controller', log)];
    const acknowledgements = new Acknowledgements(cluster);
    const departedPods = new DepartedPods(client, queue('departed-pods'), term.signal);
    const context: Context = { settings, term, log, client, events, cluster, acknowledgements, departedPods };
    const ipam = new ExternalIpam(context);
    const reconcilers = [
      new ServiceReconciler(context, queue('services')),
      new PodReconciler(context, queue('pods')),
      new GatewayClassReconciler(context, queue('gateway-classes', 1)),
      new GatewayReconciler(context, queue('gateways')),
      new RouteReconciler(context, queue('routes', REPORT_WORKERS)),
      new Planner(context, queue('plans'), ipam),
      new RecordWriter(context, queue('bindings'), ipam),
      new ClaimReporter(context, queue('claims', REPORT_WORKERS)),
      new NodeReconciler(context, queue('leases')),
      new EvictionReporter(context, queue('evictions')),
      new PoolReconciler(context, queue('pools'), ipam),
      new EgressReconciler(context, queue('egress')),
      new NetworkPolicyReconciler(context, queue('network-policies', REPORT_WORKERS)),
      new DhcpLeaseReconciler(context, queue('dhcp-leases')),
      new BgpPeerReconciler(context, queue('bgp-peers')),
      new RebalanceReconciler(context, queue('rebalance')),
    ];

    await cluster.follow(follow, settings.namespace);
    loadLedger(cluster);
    current.listed = true;
    log.info('the lists are complete; reconciling');
    reportCluster(cluster, term.signal);
    for (const reconciler of reconcilers) reconciler.start(term.signal);
  }
}
