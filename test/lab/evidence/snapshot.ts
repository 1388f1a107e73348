/** Dumps what the API server and each host's kernel hold. */
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Lab } from '../lab.ts';

/** The failure may be an API server that does not answer. */
const COMMAND_SECONDS = 15;

const API_DUMPS = {
  'berth.yaml': 'get vippools,loadbalancerclaims,vipbindings -A -o yaml',
  'berthnodes.yaml': 'get berthnodes -o yaml',
  'listenerpages.yaml': 'get listenerpages -o yaml',
  'dhcpleases.yaml': 'get dhcpleases -o yaml',
  'bgppeers.yaml': 'get bgppeers -o yaml',
  'kubernetes.yaml': 'get nodes,leases,services,endpointslices,daemonsets,deployments,pods -A -o yaml',
  'events.yaml': 'get events -A -o yaml --sort-by=.metadata.resourceVersion',
};

const HOST_DUMPS = {
  'network.txt': 'ip address; ip route; ip -6 route; ip neighbour; ss -tuanp',
  'nftables.txt': 'nft list ruleset',
};

/** It blocks, so that the calling test's clean-up cannot begin meanwhile. A command's error takes the place of its dump. */
export function takeSnapshot(lab: Lab, folder: string): void {
  const dump = (host: string, script: string, file: string): string =>
    `timeout ${COMMAND_SECONDS} ${lab.via(host, ['sh', '-c', `'${script}'`]).join(' ')} >${file} 2>&1 &`;
  const kubectl = `kubectl --kubeconfig=${lab.kubeconfig} --cache-dir=${join(lab.folder, 'kubectl')}`;
  const ofHosts = lab
    .hosts()
    .flatMap((host) => Object.entries(HOST_DUMPS).map(([file, script]) => dump(host, script, `${host}-${file}`)));
  const ofApi = existsSync(lab.kubeconfig)
    ? Object.entries(API_DUMPS).map(([file, args]) => dump('client', `${kubectl} ${args}`, file))
    : [];
  mkdirSync(folder, { recursive: true });
  spawnSync('sh', ['-c', [...ofHosts, ...ofApi, 'wait'].join('\n')], { cwd: folder, stdio: 'ignore' });
}
