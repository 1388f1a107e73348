// Two nodes in the guest, each with the real agent and one pod. The API server, the controller and the clients are outside.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect } from 'chai';
import { Api } from '../lab/clients/api.ts';
import { samplesIn } from '../lab/clients/metrics.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { ask } from '../lab/clients/traffic.ts';
import { inGuest } from '../lab/cluster/guest.ts';
import { ipv4Of, ipv6Of } from '../lab/cluster/network.ts';
import { MACHINES } from '../lab/install/kernels.ts';
import { Lab } from '../lab/lab.ts';
import { until } from '../lab/shell.ts';
import { plugBy, podOf } from './links.ts';

export const lab = Lab.current();
export const api = new Api(lab.kubeconfig);
export const machine = MACHINES[process.env.MACHINE];
export const NODES = ['n1', 'n2'];
export const PODS = NODES.map((node) => `pod-${node}`);

/** An emulated agent takes a minute of a free core to start. */
const START_MS = 600_000;
/** An emulated kernel may leave a probe unanswered for long. */
const TIMINGS =
  '--probe-ms=200 --retry-ms=100 --failover-ms=2000 --yield-ms=1000 --insist-ms=2500 --lifetime-seconds=60';

/** Each namespace starts with br_netfilter on. */
const PLAIN_BRIDGES = 'net.bridge.bridge-nf-call-iptables=0 net.bridge.bridge-nf-call-ip6tables=0';

/** A server that replies as the lab's echo server does, on all three protocols. */
const SERVER = `read -r text
from=\${SOCAT_PEERADDR#[}
echo "{\\"pod\\":\\"$1\\",\\"from\\":\\"\${from%]}\\",\\"text\\":\\"$text\\"}"`;

/** Starts a program in a namespace of the guest. Returns a function that ends it. */
export async function startIn(namespace, name, command) {
  const pid = await inGuest(`ip netns exec ${namespace} setsid ${command} >>/tmp/${name}.log 2>&1 &`, 'echo $!');
  return () => inGuest(`kill ${pid}`, `while [ -e /proc/${pid}/cwd ]; do sleep 0.2; done`);
}

const agents = {};

/** Code that is compiled at run time costs an emulator more than it saves. */
export async function restartAgents() {
  for (const node of NODES) {
    await agents[node]?.();
    const flags = `--kubeconfig=/tmp/kubeconfig --node-name=${node} --state-dir=/run/${node} --health-port=9642 ${TIMINGS}`;
    const koffi = `NODE_PATH=/dist/native/${machine.arch}/node_modules`;
    agents[node] = await startIn(node, node, `env ${koffi} node --jitless /dist/berth.cjs agent ${flags}`);
  }
}

async function addNode(node) {
  const [pod, [ipv4, ipv6]] = [`pod-${node}`, podOf(node)];
  const settings = 'net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0';
  await inGuest(
    ...[node, pod].flatMap((name) => [
      `ip netns add ${name}`,
      `ip netns exec ${name} sysctl -qw ${settings} ${PLAIN_BRIDGES}`,
      `ip -n ${name} link set lo up`,
    ]),
    `ip -n ${node} link add pod up type veth peer name eth0 netns ${pod}`,
    `ip -n ${pod} link set eth0 up`,
    ...[
      [ipv4, 24],
      [ipv6, 64],
    ].flatMap(([address, length]) => [
      `ip -n ${node} address add ${address.replace(/2$/, '1')}/${length} dev pod`,
      `ip -n ${pod} address add ${address}/${length} dev eth0`,
      `ip -n ${pod} route add default via ${address.replace(/2$/, '1')}`,
    ]),
  );
  for (const listen of ['TCP6-LISTEN', 'UDP6-RECVFROM', 'SCTP6-LISTEN'])
    await startIn(pod, pod, `socat -t 10 ${listen}:7777,fork EXEC:'sh /tmp/server ${pod}'`);
  // What the guard has to hide.
  await startIn(node, `host-${node}`, 'socat TCP6-LISTEN:10250,fork EXEC:true');
  const addresses = [ipv4Of(node), ipv6Of(node)].map((address) => ({ type: 'InternalIP', address }));
  await api.create('node', node, { status: { addresses } });
}

const write = (path, content) => inGuest(`cat >${path} <<'END'\n${content}\nEND`);

export async function setUp() {
  await lab.kubectl('apply', '-f', 'crds/');
  await lab.kubectl('create', 'namespace', 'berth-system');
  lab.start('controller', 'client', ['node', resolve('dist/berth.cjs'), 'controller', '--kubeconfig=kubeconfig']);
  await write('/tmp/kubeconfig', readFileSync(lab.kubeconfig, 'utf8').replace(lab.folder, '/lab'));
  await write('/tmp/server', SERVER);
  await inGuest('modprobe -a sctp br_netfilter', `sysctl -qw ${PLAIN_BRIDGES}`);
  for (const node of NODES) await addNode(node);
  await plugAll('plain');
  await api.create('pool', 'lan', { spec: { addresses: ['192.0.2.100-192.0.2.149', '2001:db8::100-2001:db8::149'] } });
}

/** The guest's logs would end with it. */
export async function keepLogs() {
  writeFileSync(join(lab.folder, 'in-guest.log'), await inGuest('tail -n 1000 /tmp/*.log', 'dmesg | tail -n 50'));
}

export async function plugAll(kind) {
  for (const node of NODES)
    await plugBy(
      kind,
      node,
      NODES.filter((other) => other !== node),
    );
  for (const host of ['client', 'cp']) await lab.ip(host, 'neighbour flush all');
}

export const scrapeAgents = async () =>
  samplesIn(
    (await Promise.all(NODES.map((node) => lab.wget('client', `http://${ipv4Of(node)}:9642/metrics`)))).join('\n'),
  );

export const macOf = async (node) => JSON.parse(await inGuest(`ip -n ${node} -json link show lan0`))[0].address;

/** Waits until each agent reports its present link, and `check` passes for its report. */
export async function reports(check = () => true) {
  for (const node of NODES) {
    await until(
      `the report of ${node}`,
      async () => {
        const { status } = await api.get('berthNode', node);
        expect(status.links.find(({ name }) => name === 'lan0')).to.include({ mac: await macOf(node), carrier: true });
        return check(status);
      },
      START_MS,
    );
  }
}

const endpointsOn = (nodes, family) =>
  nodes.map((nodeName) => ({ addresses: [podOf(nodeName)[family]], nodeName, conditions: { ready: true } }));

/** Puts the pods of these nodes behind a Service. */
export async function publish(name, nodes) {
  for (const [family, suffix] of ['ipv4', 'ipv6'].entries())
    await api.patch('endpointSlice', `${name}-${suffix}`, { endpoints: endpointsOn(nodes, family) });
}

/** Creates a Service on port 80 with the nodes' pods behind it, and returns its addresses once n1 holds them. */
export async function serve(
  name,
  annotations,
  { protocols = ['TCP', 'UDP'], isRouted = false, nodes = NODES, spec } = {},
) {
  const own = protocols.map((protocol) => ({ ...ports(80)[0], name: protocol.toLowerCase(), protocol }));
  for (const [family, addressType] of ['IPv4', 'IPv6'].entries()) {
    await api.create('endpointSlice', `${name}-${addressType.toLowerCase()}`, {
      metadata: { labels: { 'kubernetes.io/service-name': name } },
      addressType,
      ports: own.map((port) => ({ name: port.name, protocol: port.protocol, port: 7777 })),
      endpoints: endpointsOn(nodes, family),
    });
  }
  await api.create(
    'service',
    name,
    service(annotations, { ipFamilyPolicy: 'RequireDualStack', selector: undefined, ports: own, ...spec }),
  );
  const vips = (await api.claimWith(name, 'Ready', 'Serving')).status.addresses.map(({ address }) => address);
  for (const vip of isRouted ? [] : vips) await api.move(vip, 'n1');
  return vips;
}

export const modeOf = async (name) => (await api.get('claim', name)).status.forwarding;

/** Waits until a run of new connections reaches just these pods, with none lost. Returns the replies. */
export async function servedBy(vip, pods, protocol = 'tcp') {
  return until(`${vip} to be served by ${pods.join()} over ${protocol}`, async () => {
    const replies = [];
    for (let count = 0; count < 8; count++) replies.push(await ask(protocol, vip, 80, 'hello', 5000));
    expect([...new Set(replies.map(({ pod }) => pod))]).to.have.members(pods);
    return replies;
  });
}

export async function holdersOf(vip) {
  const lists = await Promise.all(NODES.map((node) => inGuest(`ip -n ${node} -oneline address show lan0`)));
  return NODES.filter((_, index) => lists[index].includes(` ${vip}/`));
}
