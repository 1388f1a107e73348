/** The objects that an installation consists of. A test checks that the chart renders no others. */
import { gunzipSync } from 'node:zlib';
import { type Kind, kind, Kinds } from '../../api/kinds.ts';
import { customResourceDefinitions } from '../../api/crds.ts';
import type { Named, Secret } from '../../api/kubernetes.ts';
import { ELECTION_LEASE, GATEWAY_CONTROLLER, GROUP, Label, PASSWORDS_SECRET } from '../../api/names.ts';
import type { Connection } from '../connection.ts';

export type Installed = [Kind, Named];

const rbac = (name: string): Kind => kind('rbac.authorization.k8s.io', 'v1', name);
const admission = (name: string): Kind => kind('admissionregistration.k8s.io', 'v1', name);
const monitoring = (name: string): Kind => kind('monitoring.coreos.com', 'v1', name);

const DAEMON_SETS = ['berth-agent', 'berth-proxy', 'berth-bgp'];
const CRD = kind('apiextensions.k8s.io', 'v1', 'CustomResourceDefinition');

/** The workloads come last, as a run that was cut short reads its settings from them. */
export function namedObjects(namespace: string, electionNamespace: string): Installed[] {
  const all = (kinds: Kind[], within: string | undefined, ...names: string[]): Installed[] =>
    kinds.flatMap((each) => names.map((name): Installed => [each, { namespace: within, name }]));
  const [roles, clusterRoles] = ['Role', 'ClusterRole'].map((name) => [rbac(name), rbac(`${name}Binding`)]);
  const [accounts, jobs] = [
    ['berth-agent', 'berth-controller'],
    ['berth-crds', 'berth-mark-proxies'],
  ];
  const policies = ['ValidatingAdmissionPolicyBinding', 'ValidatingAdmissionPolicy'].map(admission);
  return [
    ...all([CRD], undefined, ...[...customResourceDefinitions().keys()].map((plural) => `${plural}.${GROUP}`)),
    ...all([Kinds.lease], electionNamespace, ELECTION_LEASE),
    ...all([Kinds.secret], namespace, PASSWORDS_SECRET),
    ...all([Kinds.configMap], namespace, 'berth-dashboard'),
    ...all(['PodMonitor', 'PrometheusRule'].map(monitoring), namespace, 'berth'),
    ...all(policies, undefined, 'berth-agent-lease', 'berth-agent-node'),
    ...all(clusterRoles!, undefined, ...accounts, 'berth-crds', 'berth-view'),
    ...all(roles!, namespace, ...accounts, 'berth-mark-proxies', 'berth-inspect'),
    ...all(roles!, electionNamespace, 'berth-election'),
    ...all([rbac('RoleBinding')], namespace, 'berth-scc-privileged', 'berth-scc-nonroot-v2'),
    ...all([kind('', 'v1', 'ServiceAccount')], namespace, ...accounts, ...jobs),
    ...all([Kinds.job], namespace, ...jobs),
    ...all([kind('policy', 'v1', 'PodDisruptionBudget'), Kinds.deployment], namespace, 'berth-controller'),
    ...all([Kinds.daemonSet], namespace, ...DAEMON_SETS),
  ];
}

/** Helm keeps each revision as JSON, compressed and twice in base64. A chart that merely depends on Berth's is not Berth's. */
function isOfBerthChart({ data }: Secret): boolean {
  const release = gunzipSync(Buffer.from(atob(data!.release!), 'base64')).toString();
  return (JSON.parse(release) as { chart?: { metadata?: { name?: string } } }).chart?.metadata?.name === 'berth';
}

export const berthClasses = async (connection: Connection): Promise<Named[]> =>
  (await connection.list(Kinds.gatewayClass))
    .filter(({ spec }) => spec.controllerName === GATEWAY_CONTROLLER)
    .map(({ metadata }) => metadata);

/** The objects whose names are not fixed. */
export async function foundObjects(connection: Connection): Promise<Installed[]> {
  const namespace = connection.berthNamespace;
  const leases = await connection.list(Kinds.lease, { namespace, labelSelector: Label.agent });
  const revisions = await connection.list(Kinds.secret, { namespace, fieldSelector: 'type=helm.sh/release.v1' });
  return [
    ...leases.map(({ metadata }): Installed => [Kinds.lease, metadata]),
    ...revisions.filter(isOfBerthChart).map(({ metadata }): Installed => [Kinds.secret, metadata]),
    ...(await berthClasses(connection)).map((name): Installed => [Kinds.gatewayClass, name]),
  ];
}
