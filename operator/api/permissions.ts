/** The RBAC permissions that Berth needs. The chart grants them, and `berth doctor` checks them. */
import { type Kind, Kinds } from './kinds.ts';
import { AGENT_DAEMON_SET, ELECTION_LEASE, PASSWORDS_SECRET } from './names.ts';

export interface Permission {
  kind: Kind;
  subresource?: 'status';
  verbs: string[];
  /** The namespace that the permission is limited to: Berth's own, or the election's. Default: the whole cluster. */
  within?: 'own' | 'election';
  name?: string;
}

const FOLLOW = ['list', 'watch'];

export const PERMISSIONS: Record<'controller' | 'agent', Permission[]> = {
  controller: [
    ...[Kinds.service, Kinds.pod].flatMap((kind): Permission[] => [
      { kind, verbs: ['get', ...FOLLOW] },
      { kind, subresource: 'status', verbs: ['patch'] },
    ]),
    ...[Kinds.namespace, Kinds.node, Kinds.endpointSlice, Kinds.networkPolicy, Kinds.bgpPeer].map((kind) => ({
      kind,
      verbs: FOLLOW,
    })),
    ...[Kinds.claim, Kinds.binding, Kinds.page, Kinds.denyPage, Kinds.dhcpLease].map((kind) => ({
      kind,
      verbs: ['get', ...FOLLOW, 'create', 'update', 'delete'],
    })),
    ...[Kinds.pool, Kinds.claim, Kinds.binding, Kinds.bgpPeer, Kinds.dhcpLease].map((kind): Permission => ({
      kind,
      subresource: 'status',
      verbs: ['update'],
    })),
    { kind: Kinds.pool, verbs: [...FOLLOW, 'patch'] },
    { kind: Kinds.berthNode, verbs: [...FOLLOW, 'delete'] },
    ...[Kinds.gatewayClass, Kinds.gateway, Kinds.tcpRoute, Kinds.udpRoute].flatMap((kind): Permission[] => [
      { kind, verbs: FOLLOW },
      { kind, subresource: 'status', verbs: ['update'] },
    ]),
    { kind: Kinds.referenceGrant, verbs: FOLLOW },
    { kind: Kinds.serviceCidr, verbs: ['list'] },
    { kind: Kinds.event, verbs: ['create'] },
    { kind: Kinds.gameServerSet, verbs: ['get'] },
    { kind: Kinds.agonesServer, verbs: ['patch'] },
    { kind: Kinds.configMap, verbs: FOLLOW, within: 'own' },
    { kind: Kinds.secret, verbs: ['get'], within: 'own' },
    { kind: Kinds.secret, verbs: ['create', 'patch'], within: 'own', name: PASSWORDS_SECRET },
    { kind: Kinds.lease, verbs: ['get', ...FOLLOW, 'delete'], within: 'own' },
    { kind: Kinds.lease, verbs: ['get', 'create', 'update'], within: 'election', name: ELECTION_LEASE },
  ],
  agent: [
    ...[
      Kinds.binding,
      Kinds.page,
      Kinds.denyPage,
      Kinds.bgpPeer,
      Kinds.dhcpLease,
      Kinds.node,
      Kinds.pod,
      Kinds.endpointSlice,
    ].map((kind) => ({
      kind,
      verbs: FOLLOW,
    })),
    { kind: Kinds.secret, verbs: FOLLOW, within: 'own', name: PASSWORDS_SECRET },
    { kind: Kinds.binding, subresource: 'status', verbs: ['update'] },
    { kind: Kinds.dhcpLease, subresource: 'status', verbs: ['update'] },
    { kind: Kinds.berthNode, verbs: [...FOLLOW, 'create'] },
    { kind: Kinds.berthNode, subresource: 'status', verbs: ['update'] },
    { kind: Kinds.lease, verbs: ['create', 'patch'], within: 'own' },
    { kind: Kinds.configMap, verbs: FOLLOW, name: 'cilium-config' },
    { kind: Kinds.daemonSet, verbs: ['get'], within: 'own', name: AGENT_DAEMON_SET },
  ],
};
