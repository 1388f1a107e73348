// API servers on n1 and n2, behind the address that static pods hold there. They share the lab's etcd.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterwards } from '../lab/afterwards.ts';
import { makeCertificate } from '../lab/cluster/certificate.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { API_FLAGS, API_PORT } from '../lab/cluster/control-plane.ts';
import { holdersOf, ipv4Of } from '../lab/cluster/network.ts';
import { inNode, pidsOf } from '../lab/cluster/node.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { lab } from './fixture.ts';

export const PLANE = { vip: '192.0.2.100', nodes: ['n1', 'n2'], certificate: join(lab.folder, 'plane.crt') };

export const askStaticAgent = (node, path) => lab.wget(node, `http://127.0.0.1:9643${path}`);

export async function placeStaticPods(...flags) {
  const peers = PLANE.nodes.map(ipv4Of).join();
  const command = ['manifest', 'control-plane', `--address=${PLANE.vip}`, `--peers=${peers}`, `--image=${BERTH_IMAGE}`];
  const manifest = await run(['node', 'dist/berth.cjs', ...command, ...flags]);
  const files = PLANE.nodes.map((node) => join(lab.folder, node, 'manifests/berth.yaml'));
  for (const file of files) writeFileSync(file, manifest);
  afterwards(async () => {
    for (const file of files) rmSync(file);
    for (const node of PLANE.nodes) {
      await until('the static agent to end', async () => (await pidsOf(lab, node, 'agent', '--static')).length === 0);
      // Both would lapse by themselves, but the next test needs the address now.
      await succeeds(lab.ip(node, `address delete ${PLANE.vip}/32 dev eth0`));
      await succeeds(lab.on(node, ['nft', 'delete', 'table', 'ip', 'berth_static']));
      await succeeds(lab.on(node, ['nft', 'delete', 'table', 'arp', 'berth_static']));
    }
  });
  // An agent writes its file as it starts, over any edit that came sooner. One may hold the address before the other starts.
  for (const node of PLANE.nodes) await until(`the static agent on ${node}`, () => askStaticAgent(node, '/healthz'));
  await until('a holder', async () => (await holdersOf(lab, PLANE.vip)).length === 1);

  await makeCertificate(join(lab.folder, 'plane'), [PLANE.vip, ...PLANE.nodes.map(ipv4Of)]);
}

export const kubectlAt = (address, ...args) =>
  lab.kubectl(
    `--server=https://${address}:${API_PORT}`,
    `--certificate-authority=${PLANE.certificate}`,
    '--request-timeout=10s',
    ...args,
  );

/** Returns a function that kills it. */
export async function startServerOn(node) {
  const own = [
    `--advertise-address=${ipv4Of(node)}`,
    `--tls-cert-file=${PLANE.certificate}`,
    '--tls-private-key-file=plane.key',
  ];
  const pid = lab.start(`api-${node}`, node, [
    'kube-apiserver',
    ...API_FLAGS,
    ...own,
    '--endpoint-reconciler-type=none',
    // As on k3s and Talos.
    ...(node === 'n2' ? ['--anonymous-auth=false'] : []),
  ]);
  const kill = async () => (await lab.pidsOn(node)).includes(pid) && process.kill(pid, 'SIGKILL');
  afterwards(kill);
  await until(`the API server on ${node}`, () => kubectlAt(ipv4Of(node), 'get', '--raw=/readyz'), 120_000);
  return kill;
}

/** What a node's HAProxy has found of each API server. */
export async function checksOn(node) {
  const script =
    "require('net').connect('/run/berth-static/proxy/sockets/stats').end('show stat\\n').pipe(process.stdout)";
  const rows = (await inNode(lab, node, [process.execPath, '--eval', script])).split('\n');
  return rows.flatMap((row) => /^checks_.*,(L7\w+,\d+),/.exec(row)?.[1] ?? []);
}

export const planeCertificate = () => readFileSync(PLANE.certificate);
