/** Checks that Berth itself is in working order: its CRDs, its permissions and its controller. */
import { type Kind, Kinds } from '../api/kinds.ts';
import type { Lease, Pod, Workload } from '../api/kubernetes.ts';
import { API_VERSION, ELECTION_LEASE, SYSTEM_NAMESPACE } from '../api/names.ts';
import { PERMISSIONS } from '../api/permissions.ts';
import type { Classes } from '../api/requests/service-request.ts';
import { parseBoolean, parseList, someOf } from '../api/values/text.ts';
import { hasStatus } from '../kube/client.ts';
import type { Connection } from './connection.ts';
import type { Check } from './output.ts';
import { isFresh } from './snapshot.ts';

const PROXY_PODS = 'app.kubernetes.io/component=proxy';

/** The controller's settings, read from its Deployment's flags. The defaults apply if the Deployment cannot be read. */
export interface Installation extends Classes {
  servesTencentClb: boolean;
  electionNamespace: string;
}

export function flagIn({ containers = [] }: Pod['spec'], flag: string): string | undefined {
  const args = containers.flatMap((container) => container.args ?? []);
  return args.find((arg) => arg.startsWith(`--${flag}=`))?.split('=')[1];
}

export const flagOf = (workload: Workload | undefined, flag: string): string | undefined =>
  workload && flagIn(workload.spec.template.spec, flag);

export async function readInstallation(connection: Connection): Promise<Installation> {
  const deployment = await connection.get(Kinds.deployment, {
    namespace: connection.berthNamespace,
    name: 'berth-controller',
  });
  return {
    otherClasses: parseList(flagOf(deployment, 'other-classes')),
    serveUnclassed: parseBoolean(flagOf(deployment, 'serve-unclassed') ?? '') ?? true,
    servesTencentClb: parseBoolean(flagOf(deployment, 'serve-tencent-clb') ?? '') ?? true,
    electionNamespace: flagOf(deployment, 'election-namespace') ?? SYSTEM_NAMESPACE,
  };
}

/** Returns the CRDs that the API server does not serve, among the three that every release has and those in `more`. */
export async function missingCrds({ client }: Connection, ...more: Kind[]): Promise<string[]> {
  const { resources } = await client
    .json<{ resources: { name: string }[] }>({ method: 'GET', path: `/apis/${API_VERSION}` })
    .catch((error: unknown) => (hasStatus(error, 404) ? { resources: [] } : Promise.reject(error)));
  const wanted = [Kinds.pool, Kinds.claim, Kinds.binding, ...more].map(({ plural }) => plural);
  return wanted.filter((plural) => !resources.some(({ name }) => name === plural));
}

async function checkCrds(connection: Connection): Promise<Check> {
  const missing = await missingCrds(
    connection,
    Kinds.page,
    Kinds.denyPage,
    Kinds.berthNode,
    Kinds.bgpPeer,
    Kinds.dhcpLease,
  );
  if (missing.length === 0) return { name: 'CRDs', level: 'ok', message: 'all eight are served' };
  return {
    name: 'CRDs',
    level: 'problem',
    message: `missing: ${missing.join(', ')}`,
    fix: 'run berth apply-crds, or install the chart',
  };
}

async function missingPermissions(
  { client, berthNamespace }: Connection,
  { electionNamespace }: Installation,
): Promise<string[]> {
  const found: string[] = [];
  for (const [role, permissions] of Object.entries(PERMISSIONS)) {
    const user = `system:serviceaccount:${berthNamespace}:berth-${role}`;
    const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${berthNamespace}`];
    for (const { kind, subresource, verbs, within, name } of permissions) {
      const namespace = within && { own: berthNamespace, election: electionNamespace }[within];
      const isAllowed = async (verb: string): Promise<boolean> => {
        const resourceAttributes = { verb, group: kind.group, resource: kind.plural, subresource, namespace, name };
        const path = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
        const body = { spec: { user, groups, resourceAttributes } };
        return (await client.json<{ status: { allowed: boolean } }>({ method: 'POST', path, body })).status.allowed;
      };
      const allowed = await Promise.all(verbs.map(isAllowed));
      const denied = verbs.filter((_, index) => !allowed[index]).join(', ');
      const resource = subresource ? `${kind.plural}/${subresource}` : kind.plural;
      if (denied) found.push(`berth-${role} may not ${denied} ${resource}${namespace ? ` in ${namespace}` : ''}`);
    }
  }
  return found;
}

async function checkPermissions(connection: Connection, installation: Installation): Promise<Check> {
  const name = 'Permissions';
  try {
    const denied = await missingPermissions(connection, installation);
    if (denied.length === 0)
      return { name, level: 'ok', message: 'the controller and the agents have all that they need' };
    const fix = `restore the roles with helm upgrade or config/install.yaml. If Berth is not in ${connection.berthNamespace}, pass --berth-namespace`;
    return { name, level: 'problem', message: someOf(denied, 1), details: denied.slice(1, 6), fix };
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return { name, level: 'skipped', message: 'you may not create subjectaccessreviews' };
  }
}

export async function checkController(connection: Connection, { electionNamespace }: Installation): Promise<Check> {
  const name = 'Controller';
  let lease: Lease | undefined;
  try {
    // Bypass `connection.get`: a 403 there would also mark the agents' Leases, in another namespace, as forbidden.
    lease = await connection.client.get(Kinds.lease, { namespace: electionNamespace, name: ELECTION_LEASE });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return { name, level: 'skipped', message: 'you may not read leases' };
  }
  if (lease && isFresh(lease))
    return { name, level: 'ok', message: `${lease.spec?.holderIdentity?.split('_')[0]} leads` };
  const message = `no controller renews the Lease ${electionNamespace}/${ELECTION_LEASE}, so nothing new is allocated, and every status may be outdated`;
  return {
    name,
    level: 'problem',
    message,
    fix: `see kubectl -n ${connection.berthNamespace} describe pods -l app.kubernetes.io/component=controller`,
  };
}

/**
 * Finds HAProxy pods that run an old image. An upgrade leaves them running and has their DaemonSet count them as
 * updated, so nothing else reports them.
 */
async function checkProxyImages(connection: Connection): Promise<Check | undefined> {
  const namespace = connection.berthNamespace;
  const daemonSet = await connection.get(Kinds.daemonSet, { namespace, name: 'berth-proxy' });
  const wanted = daemonSet?.spec.template.spec.containers[0]?.image;
  if (!wanted) return undefined;
  const pods = await connection.list(Kinds.pod, { namespace, labelSelector: PROXY_PODS });
  // Compare only the end of the image name, since an admission webhook may have prefixed a registry mirror.
  const isOutdated = ({ spec }: Pod): boolean =>
    !spec.containers?.some(({ image }) => image?.endsWith(wanted.split('/').at(-1)!));
  const nodes = pods.filter(isOutdated).flatMap(({ spec }) => spec.nodeName ?? []);
  if (nodes.length === 0) return undefined;
  return {
    name: 'HAProxy',
    level: 'warning',
    message: `not yet on ${wanted}: ${someOf(nodes.sort(), 3)}`,
    fix: `when its connections may end, run kubectl -n ${namespace} delete pod -l ${PROXY_PODS} --field-selector spec.nodeName=NODE`,
  };
}

/** Returns the installation's checks, ordered so that a cause comes before its effects. */
export async function checkInstallation(connection: Connection, installation: Installation): Promise<Check[]> {
  const checks = await Promise.all([
    checkCrds(connection),
    checkPermissions(connection, installation),
    checkController(connection, installation),
    checkProxyImages(connection),
  ]);
  return checks.filter((check) => check !== undefined);
}
