/** Objects of the Gateway API, and small CRDs for them. Those take any fields, and have none of the real ones' defaults. */
import { GATEWAY_GROUP } from '../../../operator/api/gateway.ts';
import { Kinds } from '../../../operator/api/kinds.ts';
import { GATEWAY_CONTROLLER } from '../../../operator/api/names.ts';
import type { Lab } from '../lab.ts';

const CRDS = [Kinds.gatewayClass, Kinds.gateway, Kinds.tcpRoute, Kinds.udpRoute, Kinds.referenceGrant].map(
  ({ kind, plural }) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${plural}.${GATEWAY_GROUP}`,
      labels: { 'gateway-api': 'true' },
      annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' },
    },
    spec: {
      group: GATEWAY_GROUP,
      scope: kind === 'GatewayClass' ? 'Cluster' : 'Namespaced',
      names: { kind, plural },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  }),
);

export async function installGatewayCrds(lab: Lab): Promise<void> {
  await lab.apply(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: CRDS }));
  await lab.kubectl('wait', '--for=condition=Established', 'crds', '--selector=gateway-api');
}

export const removeGatewayCrds = (lab: Lab): Promise<string> => lab.kubectl('delete', 'crds', '--selector=gateway-api');

export const BERTH_CLASS = { spec: { controllerName: GATEWAY_CONTROLLER } };

/** It has the listeners `tcp` and `udp`, on port 80. The annotations are Berth's. */
export const gateway = (annotations: Record<string, string> = {}, spec: object = {}): object => ({
  spec: {
    gatewayClassName: 'berth',
    listeners: ['TCP', 'UDP'].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 80 })),
    infrastructure: {
      annotations: Object.fromEntries(Object.entries(annotations).map(([key, value]) => [`berth.dev/${key}`, value])),
    },
    ...spec,
  },
});

/** `weights` is by Service, written `name` or `namespace/name`. */
export const route = (parent: string | object, weights: Record<string, number>): object => ({
  spec: {
    parentRefs: [typeof parent === 'string' ? { name: parent } : parent],
    rules: [
      {
        backendRefs: Object.entries(weights).map(([key, weight]) => {
          const [name, namespace] = key.split('/').reverse();
          return { name, namespace, port: 80, weight };
        }),
      },
    ],
  },
});

/** Lets both kinds of route in a namespace reach Services. */
export const grantFrom = (namespace: string, name?: string): object => ({
  spec: {
    from: ['TCPRoute', 'UDPRoute'].map((kind) => ({ group: GATEWAY_GROUP, kind, namespace })),
    to: [{ group: '', kind: 'Service', name }],
  },
});
