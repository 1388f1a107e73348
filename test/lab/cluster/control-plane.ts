/** etcd, the API server, the controller manager and the scheduler, on the host `cp`. */
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AUDIT_POLICY } from './audit.ts';
import type { Lab } from '../lab.ts';
import { ipv4Of } from './network.ts';
import { until } from '../shell.ts';

export const API_PORT = 6443;
const ETCD = `http://${ipv4Of('cp')}:2379`;

export function kubeconfigFor(lab: Lab, token: string, server = `https://${ipv4Of('cp')}:${API_PORT}`): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'lab', cluster: { server, 'certificate-authority': join(lab.folder, 'certs/apiserver.crt') } }],
    users: [{ name: 'lab', user: { token } }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    'current-context': 'lab',
  });
}

/** What all API servers of a lab have in common. */
export const API_FLAGS = [
  `--etcd-servers=${ETCD}`,
  '--token-auth-file=tokens.csv',
  '--authorization-mode=RBAC',
  '--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112',
  '--service-account-key-file=accounts.key',
  '--service-account-signing-key-file=accounts.key',
  '--service-account-issuer=https://kubernetes.default.svc',
  '--kubelet-preferred-address-types=InternalIP',
  '--enable-aggregator-routing',
  '--allow-privileged',
];

export async function startApi(lab: Lab, program = 'kube-apiserver'): Promise<void> {
  const audit = ['--audit-policy-file=audit.json', '--audit-log-path=audit.log', '--audit-log-maxsize=0'];
  lab.start('api', 'cp', [program, ...API_FLAGS, `--advertise-address=${ipv4Of('cp')}`, '--cert-dir=certs', ...audit]);
  await until(
    `the API server (see ${lab.folder}/api.log)`,
    () => lab.kubectl('get', '--raw=/readyz', '--request-timeout=2s'),
    120_000,
  );
}

export async function killApi(lab: Lab): Promise<void> {
  const pid = lab.pidOf('api');
  process.kill(pid, 'SIGKILL');
  await until('the API server to end', async () => !(await lab.pidsOn('cp')).includes(pid));
}

export async function startStore(lab: Lab, apiProgram?: string): Promise<void> {
  const token = randomBytes(16).toString('hex');
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs1', format: 'pem' });
  const files = {
    'accounts.key': key,
    'tokens.csv': `${token},admin,admin,system:masters\n`,
    'audit.json': JSON.stringify(AUDIT_POLICY),
    kubeconfig: kubeconfigFor(lab, token),
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(lab.folder, name), content, { mode: 0o600 });
  // With etcd 3.4, the API server's caches learn that they are current only from progress notices. A watch waits
  // 3 s for one, and each round of them takes 50 ms of CPU.
  const notices = '--experimental-watch-progress-notify-interval=1s';
  lab.start('etcd', 'cp', [
    'etcd',
    '--data-dir=etcd',
    `--listen-client-urls=${ETCD}`,
    `--advertise-client-urls=${ETCD}`,
    notices,
  ]);
  await startApi(lab, apiProgram);
}

const CONTROLLER_FLAGS = ['--kubeconfig=kubeconfig', '--leader-elect=false', '--secure-port=0'];

function startControllerManager(lab: Lab, hasKubelets: boolean): void {
  lab.start('controller-manager', 'cp', [
    'kube-controller-manager',
    ...CONTROLLER_FLAGS,
    // With no election to lose it outlives an outage of the API server, and would then mark every node's pods not ready.
    '--node-monitor-grace-period=5m',
    // It would mark a Node that a test has made as not ready, at a moment of its own choosing.
    ...(hasKubelets ? [] : ['--controllers=*,-node-lifecycle-controller']),
    '--root-ca-file=certs/apiserver.crt',
    '--service-account-private-key-file=accounts.key',
    '--flex-volume-plugin-dir=flex',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
  ]);
}

/**
 * Call it after a long outage of the API server, in which a real controller manager loses its election and exits. One
 * that stays has backed off, and writes no EndpointSlice for over a minute.
 */
export function restartControllerManager(lab: Lab): void {
  process.kill(lab.pidOf('controller-manager'), 'SIGKILL');
  startControllerManager(lab, true);
}

export function startControllers(lab: Lab, hasKubelets: boolean): void {
  startControllerManager(lab, hasKubelets);
  // The scheduler exits if a pod's name has gone to another node during an outage, and counts on being restarted.
  const restarting = ['sh', '-c', 'while :; do "$@"; echo "exited with $?"; sleep 1; done', 'sh'];
  lab.start('scheduler', 'cp', [...restarting, 'kube-scheduler', ...CONTROLLER_FLAGS]);
}
