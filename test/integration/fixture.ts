// A real API server with Berth's CRDs and roles, and controllers that run as processes under those roles.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseAllDocuments } from 'yaml';
import { Api } from '../lab/clients/api.ts';
import { writesOfBerth } from '../lab/cluster/audit.ts';
import { kubeconfigFor } from '../lab/cluster/control-plane.ts';
import { Lab } from '../lab/lab.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';

export const lab = Lab.current();
export const api = new Api(lab.kubeconfig);
export const apply = (...items) => lab.apply(JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

let installed;

async function install() {
  const objects = parseAllDocuments(readFileSync('config/install.yaml', 'utf8')).map((document) => document.toJS());
  const namespaces = ['blue', 'red'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  // The agents' token is not a pod's, so it names no node, and the admission policies would refuse it.
  const isLeftOut = ({ kind }) => /^(Deployment|DaemonSet|ValidatingAdmission)/.test(kind);
  await apply(...objects.filter((object) => !isLeftOut(object)), ...namespaces);
  for (const role of ['controller', 'agent']) {
    const token = await lab.kubectl('create', 'token', `berth-${role}`, '--namespace=berth-system', '--duration=24h');
    writeFileSync(join(lab.folder, `${role}.kubeconfig`), kubeconfigFor(lab, token));
  }
}

const running = new Map();

/** Starts a controller, and returns a handle on its process. */
export function startController(...flags) {
  const name = `controller-${process.hrtime.bigint()}`;
  const command = [
    'node',
    resolve('dist/berth.cjs'),
    'controller',
    '--kubeconfig=controller.kubeconfig',
    '--election-seconds=3',
    '--audit-seconds=3',
    ...flags,
  ];
  const pid = lab.start(name, 'client', command);
  const handle = {
    pid,
    log: () => lab.logOf(name),
    leads: () =>
      /(lists are complete|stopped leading)(?![^]*(lists are complete|stopped leading))/.exec(handle.log())?.[1] ===
      'lists are complete',
    async stop(signal = 'SIGTERM') {
      running.delete(pid);
      for (const each of ['SIGCONT', signal]) process.kill(pid, each);
      await until('the controller to end', async () => !(await lab.pidsOn('client')).includes(pid));
    },
  };
  running.set(pid, handle);
  return handle;
}

export const leader = () => until('a leader', () => [...running.values()].find((controller) => controller.leads()));
export const stopControllers = (signal) =>
  Promise.all([...running.values()].map((controller) => controller.stop(signal)));

export async function restartController(...flags) {
  await stopControllers();
  startController(...flags);
  return leader();
}

export function useController(addresses = ['192.0.2.10-192.0.2.19']) {
  before(() => (installed ??= install()));
  beforeEach(async () => {
    if (running.size === 0) await restartController();
    if (addresses.length > 0) await api.create('pool', 'lan', { spec: { addresses } });
  });
  afterEach(async () => {
    if (running.size === 0) await restartController();
    await api.clear(['service', 'pod', 'claim', 'pool', 'node', 'lease', 'berthNode']);
  });
  after(() => stopControllers());
}

/** Gives the API server a CRD that takes any fields, for each of another project's kinds. */
export function useStandIns(kinds) {
  const crds = kinds.map(([group, name, kind]) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${kind.toLowerCase()}s.${group}`,
      labels: { 'stand-in': 'true' },
      annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' },
    },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural: `${kind.toLowerCase()}s` },
      versions: [
        {
          name,
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  }));
  before(async () => {
    await apply(...crds);
    await lab.kubectl('wait', '--for=condition=Established', 'crds', '--selector=stand-in');
  });
  after(() => lab.kubectl('delete', 'crds', '--selector=stand-in'));
}

export const shows = (name, ...vips) =>
  until(`${name} to show [${vips.join()}]`, async () => {
    const shown = await api.vipsOf(name);
    if (shown.join() !== vips.join()) throw new Error(`it shows [${shown.join()}]`);
    return true;
  });

/** Creates a Service, and waits for the addresses that it should get. */
export async function serviceAt(name, vip, annotations = {}, spec = {}) {
  const created = await api.create('service', name, service(annotations, spec));
  await shows(name, vip);
  // The two statuses are written at the same time.
  await until(`the claim of ${name}`, async () => (await api.get('claim', name))?.status);
  return created;
}

/** Writes a status as another load balancer would. */
export const setIngress = (name, ...ips) =>
  api.patch('service', name, { status: { loadBalancer: { ingress: ips.map((ip) => ({ ip })) } } }, 'status');

const writes = () => writesOfBerth(lab).filter((write) => !write.includes(' leases '));

/** Waits until Berth has stopped writing. The returned function lists the writes since then. */
export async function converge() {
  for (let count = -1; count !== writes().length;) {
    count = writes().length;
    await sleep(1500);
  }
  const count = writes().length;
  return () => writes().slice(count);
}
