/** The Kubernetes objects of a live check. The pods run short scripts on the agents' image, which every node has. */
import type { Labels, Workload } from '../../../api/kubernetes.ts';
import { Label, LOAD_BALANCER_CLASS, ServiceAnnotation } from '../../../api/names.ts';

export const SERVICE_PORT = 80;
/** Each step uses its own target port, so that a reply shows whether the step's rules are in force yet. */
export const TARGET_PORTS = { KubeProxy: 8081, NAT: 8082, Direct: 8083, move: 8084 };

export type TrialStep = keyof typeof TARGET_PORTS;
export type TrialRole = TrialStep | 'server';

/** A server pod's reply. It identifies the server by number, not by node name, since anybody can connect. */
export const replyOf = (port: number, server: number): string => `${port} ${server}`;

const SERVER = `
const [server, ...ports] = process.argv.slice(1);
for (const port of ports)
  require('net').createServer((socket) => socket.on('error', () => {}).end(port + ' ' + server)).listen(port);`;

const CLIENT = `
const [patienceMs, port, targetPort, ...hosts] = process.argv.slice(1);
const waiting = new Set(hosts);
setInterval(() => waiting.forEach((host) => {
  const socket = require('net').connect(port, host).on('error', () => {});
  socket.on('data', (reply) => parseInt(reply) == targetPort && waiting.delete(host) && !waiting.size && process.exit());
}), 200);
setTimeout(() => process.exit(1), patienceMs);`;

export const serverCommand = (server: number): (string | number)[] => [SERVER, server, ...Object.values(TARGET_PORTS)];

/** The script and arguments of a client pod, which exits with success once every address has answered. */
export const clientCommand = (step: TrialStep, hosts: string[], patienceMs: number): (string | number)[] => [
  CLIENT,
  patienceMs,
  SERVICE_PORT,
  TARGET_PORTS[step],
  ...hosts,
];

export const labelsOf = (trial: string, role: TrialRole): Labels => ({ [Label.trial]: trial, [Label.trialRole]: role });

export function podSpec(agents: Workload, [script, ...args]: (string | number)[], isServer = false): object {
  const { containers, imagePullSecrets, tolerations } = agents.spec.template.spec;
  const container = {
    name: 'main',
    image: containers[0]?.image,
    imagePullPolicy: containers[0]?.imagePullPolicy,
    command: ['node', '--eval', script, ...args.map(String)],
    readinessProbe: isServer ? { tcpSocket: { port: TARGET_PORTS.move }, periodSeconds: 1 } : undefined,
    resources: { requests: { cpu: '50m', memory: '32Mi' } },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      seccompProfile: { type: 'RuntimeDefault' },
      capabilities: { drop: ['ALL'] },
    },
  };
  return {
    containers: [container],
    imagePullSecrets,
    tolerations,
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
  };
}

/**
 * The spec of a Job that runs no pod and owns the check's other objects. If the command is killed, Kubernetes deletes
 * the Job at its deadline, and the other objects with it.
 */
export const ownerSpec = (agents: Workload, seconds: number): object => ({
  parallelism: 0,
  activeDeadlineSeconds: seconds,
  ttlSecondsAfterFinished: 0,
  template: { spec: podSpec(agents, ['']) },
});

export const portsOf = (step: TrialStep): object[] => [
  { name: 'main', port: SERVICE_PORT, targetPort: TARGET_PORTS[step] },
];

export const serviceOf = (trial: string, pool: string | undefined): { annotations: Labels; spec: object } => ({
  annotations: { [ServiceAnnotation.forwarding]: 'KubeProxy', ...(pool && { [ServiceAnnotation.pools]: pool }) },
  spec: {
    type: 'LoadBalancer',
    loadBalancerClass: LOAD_BALANCER_CLASS,
    allocateLoadBalancerNodePorts: false,
    ipFamilyPolicy: 'PreferDualStack',
    selector: labelsOf(trial, 'server'),
    ports: portsOf('KubeProxy'),
  },
});
