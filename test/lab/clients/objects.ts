/** Objects that tests and benchmarks create. */
import type { Labels } from '../../../operator/api/kubernetes.ts';
import { BERTH_IMAGE } from '../cluster/cluster.ts';
import { echoCommand } from './traffic.ts';

const prefixed = (settings: Labels): Labels =>
  Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [key.includes('/') ? key : `berth.dev/${key}`, value]),
  );

/** A Service on port 80, for TCP and UDP. Annotations with no prefix are Berth's. */
export const service = (annotations: Labels = {}, spec: object = {}): object => ({
  metadata: { annotations: prefixed(annotations) },
  spec: {
    type: 'LoadBalancer',
    allocateLoadBalancerNodePorts: false,
    selector: { app: 'echo' },
    ports: ports(80),
    ...spec,
  },
});

export const ports = (...numbers: number[]): object[] =>
  numbers.flatMap((port) =>
    ['TCP', 'UDP'].map((protocol) => ({ name: `${protocol.toLowerCase()}-${port}`, protocol, port, targetPort: 7777 })),
  );

/** A pod that runs the echo server. Berth's own image brings the Node.js for it. */
export const echoPod = (nodeName: string, metadata: object = {}, spec: object = {}): object => ({
  metadata,
  spec: {
    nodeName,
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    tolerations: [{ operator: 'Exists' }],
    // With no request it gets so little of a busy machine that its socket overflows.
    containers: [
      { name: 'echo', image: BERTH_IMAGE, command: echoCommand('serve'), resources: { requests: { cpu: '80m' } } },
    ],
    ...spec,
  },
});

/** The metadata of a pod that opts in. */
export const exposed = (listeners: string, annotations: Labels = {}): object => ({
  labels: { 'berth.dev/expose': 'true' },
  annotations: prefixed({ listeners, ...annotations }),
});

/** For a pod of a StatefulSet, of a group that the garbage collector does not know and so leaves alone. */
export const IN_A_SET = {
  ownerReferences: [{ apiVersion: 'example.com/v1', kind: 'StatefulSet', name: 'game', uid: 'set', controller: true }],
};

/** The metadata that kruise-game gives the pods of a GameServerSet. */
export const gameServer = (
  set: string,
  conf: Labels,
  type = 'TencentCloud-CLB',
): { labels: Labels; annotations: Labels } => ({
  labels: { 'game.kruise.io/owner-gss': set, 'game.kruise.io/network-disabled': 'false' },
  annotations: {
    'game.kruise.io/network-type': type,
    'game.kruise.io/network-conf': JSON.stringify(Object.entries(conf).map(([name, value]) => ({ name, value }))),
    ...(type === 'TencentCloud-CLB' && {
      'game.kruise.io/network-status': '{"currentNetworkState":"Waiting","createTime":null,"lastTransitionTime":null}',
    }),
  },
});
