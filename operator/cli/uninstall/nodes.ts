/** Stops Berth's pods, and runs `berth clean-node` on every node. */
import pLimit from 'p-limit';
import { Kinds } from '../../api/kinds.ts';
import { isFinished, type Pod } from '../../api/kubernetes.ts';
import { someOf } from '../../api/values/text.ts';
import { hasStatus } from '../../kube/client.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';

const POLL_MS = 500;
const AT_ONCE = 16;
const CLEANER = 'cleaner';

export interface CleanerImage {
  image: string;
  imagePullPolicy?: string;
  imagePullSecrets?: object[];
}

const podsOf = (connection: Connection, ...components: string[]): Promise<Pod[]> =>
  connection.list(Kinds.pod, {
    namespace: connection.berthNamespace,
    labelSelector: `app.kubernetes.io/name=berth,app.kubernetes.io/component in (${components.join()})`,
  });

/** Waits until `pending` names nothing. Returns what it still names when the time is up. */
export async function awaitNone(pending: () => Promise<string[]>, seconds: number): Promise<string[]> {
  const deadline = performance.now() + seconds * 1000;
  for (; ; await sleep(POLL_MS)) {
    const left = await pending();
    if (left.length === 0 || performance.now() > deadline) return left;
  }
}

/** Waits only for the pods on these nodes, as one on a dead node never ends. */
export async function stopPods(
  connection: Connection,
  components: string[],
  nodes: string[],
  seconds: number,
): Promise<void> {
  for (const component of components) {
    const [kind, spec] =
      component === 'controller'
        ? [Kinds.deployment, { replicas: 0 }]
        : [Kinds.daemonSet, { template: { spec: { nodeSelector: { 'berth.dev/uninstalled': 'true' } } } }];
    await connection.client
      .patch(kind, { namespace: connection.berthNamespace, name: `berth-${component}` }, { spec })
      .catch((error: unknown) => (hasStatus(error, 404) ? undefined : Promise.reject(error)));
  }
  const running = async (): Promise<string[]> =>
    (await podsOf(connection, ...components))
      .filter((pod) => nodes.includes(pod.spec.nodeName ?? '') && !isFinished(pod))
      .map(({ metadata }) => metadata.name);
  const left = await awaitNone(running, seconds);
  if (left.length > 0) throw new Error(`${someOf(left)} still run; if a GitOps tool manages Berth, stop that first`);
}

const cleanerOn = (nodeName: string, { imagePullSecrets, ...image }: CleanerImage): object => ({
  nodeName,
  imagePullSecrets,
  hostNetwork: true,
  restartPolicy: 'Never',
  automountServiceAccountToken: false,
  tolerations: [{ operator: 'Exists' }],
  securityContext: { seLinuxOptions: { type: 'spc_t' } },
  containers: [
    {
      name: CLEANER,
      ...image,
      args: ['clean-node', '--state-dir=/host/run/berth'],
      securityContext: {
        runAsUser: 0,
        runAsGroup: 0,
        allowPrivilegeEscalation: false,
        capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW'] },
      },
      volumeMounts: [{ name: 'run', mountPath: '/host/run' }],
    },
  ],
  // No pod can delete the folder that it mounts.
  volumes: [{ name: 'run', hostPath: { path: '/run' } }],
});

/** The pods that have failed stay, for their logs. */
export async function cleanNodes(
  connection: Connection,
  nodes: string[],
  image: CleanerImage,
  seconds: number,
): Promise<void> {
  const { client, berthNamespace: namespace } = connection;
  const labels = { 'app.kubernetes.io/name': 'berth', 'app.kubernetes.io/component': CLEANER };
  const limit = pLimit(AT_ONCE);
  const remove = (pods: Pod[]): Promise<unknown> =>
    limit.map(pods, (pod) => client.deleteNamed(Kinds.pod, pod.metadata));
  await remove(await podsOf(connection, CLEANER));
  const prefix = `berth-${CLEANER}-${Date.now().toString(36)}-`;
  await limit.map(nodes, (node, index) =>
    client.create(Kinds.pod, { metadata: { namespace, name: prefix + index, labels }, spec: cleanerOn(node, image) }),
  );

  const own = async (): Promise<Pod[]> =>
    (await podsOf(connection, CLEANER)).filter(({ metadata }) => metadata.name.startsWith(prefix));
  await awaitNone(async () => (await own()).flatMap((pod) => (isFinished(pod) ? [] : pod.metadata.name)), seconds);
  const cleaned = (await own()).filter(({ status }) => status?.phase === 'Succeeded');
  await remove(cleaned);
  const left = nodes.filter((node) => !cleaned.some(({ spec }) => spec.nodeName === node));
  if (left.length > 0)
    throw new Error(`${someOf(left)} could not be cleaned; see the pods ${prefix}* in namespace ${namespace}`);
}
