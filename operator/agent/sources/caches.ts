import type { BerthNode } from '../../api/berth-node.ts';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { AgentLease, Label, LEADER_LEASE, PASSWORDS_SECRET } from '../../api/names.ts';
import type { Follow } from '../../kube/operator.ts';
import { Store } from '../../kube/store.ts';
import { rulesOf } from '../state/from-resources.ts';

export interface CachedClaim extends LoadBalancerClaim {
  /** The controller is waiting to hear that the nodes have applied it. */
  isAwaited?: boolean;
}

const NO_SPEC = {};

/** Keeps only what the controller wrote. A claim's spec is its tenant's word. */
function trimClaim({ metadata: { name, namespace, resourceVersion }, status }: LoadBalancerClaim): CachedClaim {
  return {
    metadata: { name, namespace, resourceVersion, uid: '', creationTimestamp: '' },
    spec: NO_SPEC,
    status: rulesOf(status),
    isAwaited: findCondition(status?.conditions, 'Ready')?.reason === 'Programming',
  };
}

/** What an agent watches. None of it changes with a heartbeat of another agent. */
export class Caches {
  readonly bindings = new Store(Kinds.binding);
  readonly claims = new Store<CachedClaim>(Kinds.claim, trimClaim);
  readonly berthNodes = new Store<BerthNode>(Kinds.berthNode);
  /** Only the Leases that stand in for a BerthNode. After an upgrade there is none. */
  readonly reportLeases = new Store(Kinds.lease);
  readonly leaderLease = new Store(Kinds.lease);
  readonly bgpPeers = new Store(Kinds.bgpPeer, (peer) => ({ ...peer, status: undefined }));
  readonly dhcpLeases = new Store(Kinds.dhcpLease);
  readonly passwords = new Store(Kinds.secret);
  readonly ownNode = new Store(Kinds.node);
  /** Resolves once every list is complete. */
  readonly listed = Promise.all(
    [this.bindings, this.claims, this.berthNodes, this.reportLeases, this.bgpPeers, this.passwords, this.ownNode].map(
      (store) => store.listed,
    ),
  );

  follow(follow: Follow, { namespace, nodeName }: { namespace: string; nodeName: string }): void {
    void follow(this.bindings);
    void follow(this.claims);
    void follow(this.berthNodes, { optional: true });
    void follow(this.bgpPeers, { optional: true });
    void follow(this.dhcpLeases, { optional: true });
    void follow(this.passwords, { namespace, fieldSelector: `metadata.name=${PASSWORDS_SECRET}`, optional: true });
    void follow(this.ownNode, { fieldSelector: `metadata.name=${nodeName}`, optional: true });
    void follow(this.reportLeases, { namespace, labelSelector: `${Label.agent}=${AgentLease.onlyReport}` });
    void follow(this.leaderLease, { namespace, fieldSelector: `metadata.name=${LEADER_LEASE}` });
  }
}
