// Nodes that have the real agent and no kubelet. A pod is one more address of its node, on which an echo server answers.
import { resolve } from 'node:path';
import { acknowledgementOf } from '../../operator/api/acknowledgement.ts';
import { versionOf } from '../../operator/api/kubernetes.ts';
import { Api, inParallel } from '../lab/clients/api.ts';
import { echoCommand } from '../lab/clients/traffic.ts';
import { addHost, ipv4Of, ipv6Of, macOf } from '../lab/cluster/network.ts';
import { Lab } from '../lab/lab.ts';
import { until } from '../lab/shell.ts';

export const lab = Lab.current();
export const api = new Api(lab.kubeconfig);

const BERTH = ['node', '--optimize-for-size', '--v8-pool-size=1', resolve('dist/berth.cjs')];
/** All agents share two cores. */
const TIMINGS =
  '--probe-ms=500 --retry-ms=250 --failover-ms=5000 --yield-ms=2500 --insist-ms=6000 --lifetime-seconds=120';
const GENERATIONS = [0, 1];

export const nameOf = (index) => `m${String(index).padStart(2, '0')}`;
const addressesOf = (index) => [`192.0.2.${130 + index}`, `2001:db8::1:${index}`];
const podAddressesOf = (index, generation) => [
  `10.244.${index}.${1 + generation}`,
  `fd00:244:1:${index + 1}::${1 + generation}`,
];

/** All namespaces share the machine's limit of 1,024 neighbours, which counts no permanent ones. */
async function introduce(hosts) {
  const macs = await Promise.all(hosts.map(({ name }) => macOf(lab, name)));
  const entries = hosts.flatMap(({ addresses }, index) =>
    addresses.map((address) => `neighbour replace ${address} lladdr ${macs[index]} dev eth0`),
  );
  await inParallel(hosts.length, (index) => lab.ip(hosts[index].name, ...entries), 4);
}

export async function startNodes(count) {
  const nodes = Array.from({ length: count }, (_, index) => ({ name: nameOf(index), addresses: addressesOf(index) }));
  await api.create('namespace', 'berth-system');
  for (const [index, { name, addresses }] of nodes.entries()) {
    await addHost(lab, name, [`${addresses[0]}/24`, `${addresses[1]}/64`]);
    const pods = GENERATIONS.flatMap((generation) => podAddressesOf(index, generation));
    await lab.ip(name, ...pods.map((pod) => `address add ${pod} dev lo`));
    await api.create('node', name, {
      status: { addresses: addresses.map((address) => ({ type: 'InternalIP', address })) },
    });
  }
  await introduce([...nodes, ...['client', 'cp'].map((name) => ({ name, addresses: [ipv4Of(name), ipv6Of(name)] }))]);
  lab.start('controller', 'cp', [...BERTH, 'controller', '--kubeconfig=kubeconfig']);
  const start = async (name) => {
    lab.start(`echo-${name}`, name, [
      'unshare',
      '--uts',
      'sh',
      '-c',
      `hostname ${name}; exec "$@"`,
      'sh',
      ...echoCommand('serve'),
    ]);
    const flags = [
      '--kubeconfig=kubeconfig',
      `--node-name=${name}`,
      `--state-dir=state-${name}`,
      ...TIMINGS.split(' '),
    ];
    lab.start(name, name, [...BERTH, 'agent', ...flags]);
    await until(`the agent of ${name}`, async () => (await api.get('berthNode', name)).status);
  };
  await inParallel(count, (index) => start(nameOf(index)), 3);
}

/** Waits until every agent has acknowledged the address's VipBinding as it is now. */
export async function appliedEverywhere(vip) {
  const version = versionOf(await api.get('binding', vip));
  await until(`every agent to apply ${vip}`, async () =>
    (await api.list('lease', 'berth.dev/agent')).every((lease) => acknowledgementOf(lease).bindings >= version),
  );
}

/** Writes the EndpointSlices of the Service `web`. A pod is `{ index, generation, isTerminating }`, where `index` is its node's. */
export async function publish(pods) {
  for (const [family, addressType] of ['IPv4', 'IPv6'].entries()) {
    const name = `web-${addressType.toLowerCase()}`;
    const endpoints = pods.map(({ index, generation, isTerminating = false }) => ({
      addresses: [podAddressesOf(index, generation)[family]],
      nodeName: nameOf(index),
      conditions: { ready: !isTerminating, serving: true, terminating: isTerminating },
      targetRef: { kind: 'Pod', name: `web-${generation}-${index}`, uid: `web-${generation}-${index}` },
    }));
    const metadata = { labels: { 'kubernetes.io/service-name': 'web' } };
    if (await api.get('endpointSlice', name)) await api.patch('endpointSlice', name, { endpoints });
    else
      await api.create('endpointSlice', name, {
        metadata,
        addressType,
        ports: [{ name: 'tcp-80', port: 7777 }],
        endpoints,
      });
  }
}
