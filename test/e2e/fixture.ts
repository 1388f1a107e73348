// What every end-to-end test starts from: a pool of both families, and an echo server on each node.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards, undoAll } from '../lab/afterwards.ts';
import { Api } from '../lab/clients/api.ts';
import { Lab } from '../lab/lab.ts';
import { awaitRollout } from '../lab/cluster/cluster.ts';
import { holdersOf, macOf, mend, NODES, setSwitchRules } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { echoPod, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { accepts, ask, cachedMac } from '../lab/clients/traffic.ts';

export const lab = Lab.current();
export const api = new Api(lab.kubeconfig);
export const POOL = ['192.0.2.100-192.0.2.149', '2001:db8::100-2001:db8::149'];
export const BOTH = { ipFamilyPolicy: 'RequireDualStack' };
/** Keeps the backend off the nodes that tests cut off, or endpoint updates would be tested too. */
export const BEHIND_N3 = { ...BOTH, selector: { app: 'echo', node: 'n3' } };

export async function startEcho(name, node, labels) {
  if (!(await api.get('pod', name))) await api.create('pod', name, echoPod(node, { labels }));
  await until('an echo server', async () => ask('udp', (await api.get('pod', name)).status.podIP, 7779, 'up?', 200));
}

export const startEchoes = () =>
  Promise.all(NODES.map((node) => startEcho(`echo-${node}`, node, { app: 'echo', node, test: 'fixture' })));

/** A test that is not about forwarding leaves that to kube-proxy. With `{}`, the pool has nothing but its addresses. */
export async function setUp(pool = { serviceForwarding: 'KubeProxy' }) {
  await startEchoes();
  await api.create('pool', 'lan', { spec: { addresses: POOL, ...pool } });
}

export async function tearDown() {
  for (const node of NODES) await mend(lab, node);
  await setSwitchRules(lab);
  await undoAll();
  if (!(await lab.kubectl('get', 'crds', '--output=name')).includes('berth.dev')) return;
  await api.clear();
  // After an outage the garbage collector rests for up to a minute. A deleted Service's EndpointSlices would stay that
  // long, and give their pods to the next Service of the same name.
  await lab.kubectl('delete', 'endpointslices', '--selector=kubernetes.io/service-name!=kubernetes', '--wait=false');
  // An agent that is behind would keep an address that the next test's VipBinding names again.
  for (const node of NODES)
    await until(`${node} to let go`, async () => !(await lab.on(node, ['ip', 'address'])).includes('deprecated'));
  await lab.ip('client', 'neighbour flush all');
}

export function useCluster(pool) {
  beforeEach(() => setUp(pool));
  afterEach(tearDown);
}

/** Creates a Service, waits until it answers on all its addresses, and returns them. */
export async function serve(name, annotations = {}, spec = BOTH, holder) {
  await api.create('service', name, service(annotations, spec));
  const claim = await api.claimWith(name, 'Ready', 'Serving');
  const vips = claim.status.addresses.map(({ address }) => address);
  if (holder) await settleOn(vips, holder);
  const { port } = claim.status.listeners[0];
  // kube-proxy is on its own clock, on each node.
  const proxies = claim.status.forwarding.mode === 'KubeProxy' ? NODES : [];
  for (const node of proxies) await until(`kube-proxy on ${node}`, () => knows(node, vips));
  for (const vip of vips) await until(`an answer from ${vip}`, () => accepts(vip, port, 300));
  return vips;
}

async function knows(node, vips) {
  const commands = [
    ['nft', 'list', 'table', 'ip', 'kube-proxy'],
    ['nft', 'list', 'table', 'ip6', 'kube-proxy'],
    ['iptables-save'],
    ['ip6tables-save'],
  ];
  const rules = (await Promise.all(commands.map((command) => lab.on(node, command).catch(() => '')))).join();
  return vips.every((vip) => rules.includes(vip));
}

export async function settleOn(vips, node) {
  for (const vip of vips) await api.move(vip, node);
  await onlyOn(vips, node);
  // A node insists on an address for two seconds after a planned move.
  await sleep(2200);
}

/** Waits until the kernels agree that exactly these nodes have the addresses. */
export async function onlyOn(vips, ...nodes) {
  for (const vip of vips)
    await until(`${vip} to be on [${nodes.join()}]`, async () =>
      expect(await holdersOf(lab, vip), vip).to.deep.equal(nodes),
    );
}

export async function expectOn(vips, ...nodes) {
  for (const vip of vips) expect(await holdersOf(lab, vip), vip).to.deep.equal(nodes);
}

/** Waits until the client has been told of a node's MAC, and is served through it by the backend of `BEHIND_N3`. */
export async function expectServedBy(vips, node, link) {
  const mac = await macOf(lab, node, link);
  for (const vip of vips) {
    await until(`the client to have the MAC of ${node}`, async () => (await cachedMac(lab, vip)) === mac);
    expect((await ask('tcp', vip, 80)).pod).to.equal('echo-n3');
  }
}

export const scrapeAgent = (node) => lab.wget(node, 'http://127.0.0.1:9642/metrics');

/** How many nodes a node's agent sends no new connections to. */
export const evictedBy = async (node) => Number(/^berth_nodes_evicted (\d+)/m.exec(await scrapeAgent(node))[1]);

/** The kernel's forwarding is switched on again after the test. */
export async function setForwarding(node, isOn) {
  const set = (value) =>
    lab.on(node, ['sysctl', '-qw', `net.ipv4.ip_forward=${value}`, `net.ipv6.conf.all.forwarding=${value}`]);
  afterwards(() => set(1));
  await set(Number(isOn));
}

/** Waits until every agent's BerthNode does, or does not, hold a text. */
export const agentsReport = (text, expected = true) =>
  until(`the agents to report ${text}`, async () => {
    const reports = (await api.list('berthNode')).map(({ status }) => JSON.stringify(status));
    return reports.length === NODES.length && reports.every((report) => report.includes(text) === expected);
  });

/** Records every addition and removal of these addresses on any node. The returned function lists them. */
export async function recordMoves(vips) {
  const name = (node) => `monitor-${node}-${Date.now()}`;
  const before = Object.fromEntries(await Promise.all(vips.map(async (vip) => [vip, await holdersOf(lab, vip)])));
  const monitors = NODES.map((node) => ({ node, name: name(node) })).map((each) => ({
    ...each,
    pid: lab.start(each.name, each.node, ['ip', '-oneline', 'monitor', 'address']),
  }));
  afterwards(() => monitors.forEach(({ pid }) => process.kill(pid)));
  return () =>
    monitors.flatMap(({ node, name: log }) =>
      lab
        .logOf(log)
        .split('\n')
        .flatMap((line) => {
          const vip = vips.find((each) => line.includes(` ${each}/`));
          if (vip && line.startsWith('Deleted')) return `${node} lost ${vip}`;
          return vip && !before[vip].includes(node) ? `${node} got ${vip}` : [];
        }),
    );
}

export async function signalAgent(node, signal) {
  const pid = await until(`the agent of ${node}`, () => agentPid(lab, node));
  process.kill(pid, signal);
  return pid;
}

async function podOf(node, component) {
  const pods = await api.list('pod', `app.kubernetes.io/component=${component}`);
  return pods.find(({ spec, metadata }) => spec.nodeName === node && !metadata.deletionTimestamp)?.metadata.name;
}

/** Replaces a node's pod of Berth, which also clears the kubelet's backoff from earlier kills. */
export async function freshPod(node, component = 'agent') {
  const old = await podOf(node, component);
  if (old) await api.delete('pod', `berth-system/${old}`);
  await until(`a new ${component} on ${node}`, async () => {
    const name = await podOf(node, component);
    return name !== old && (await api.get('pod', `berth-system/${name}`)).status.containerStatuses[0].ready;
  });
}

/** They run again after the test, or once the returned function is called. */
export async function stopControllers() {
  const scale = (replicas) => api.patch('deployment', 'berth-system/berth-controller', { spec: { replicas } });
  const { replicas } = (await api.get('deployment', 'berth-system/berth-controller')).spec;
  const start = () => scale(replicas).then(() => awaitRollout(lab));
  afterwards(start);
  await scale(0);
  await until(
    'the controllers to end',
    async () => !(await api.list('pod', 'app.kubernetes.io/component=controller'))[0],
  );
  return start;
}

export async function label(node, labels) {
  await api.patch('node', node, { metadata: { labels } });
  afterwards(() =>
    api.patch('node', node, {
      metadata: { labels: Object.fromEntries(Object.keys(labels).map((key) => [key, null])) },
    }),
  );
}

/** Lists Berth's pods, each with its node and its number of restarts. */
export async function restarts() {
  const pods = await api.list('pod', 'app.kubernetes.io/name=berth');
  return pods.map(
    ({ spec, status, metadata }) => `${metadata.name} on ${spec.nodeName}: ${status.containerStatuses[0].restartCount}`,
  );
}
