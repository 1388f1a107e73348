/** Boots a lab, and installs Berth on it as a user would. */
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_NAMESPACE } from '../../../operator/api/names.ts';
import { type Addon, awaitWorkloads, installAddon } from './addon.ts';
import { packBusybox } from '../install/archives.ts';
import { startControllers, startStore } from './control-plane.ts';
import { buildImage } from '../install/image.ts';
import type { Lab } from '../lab.ts';
import { buildNetwork, NODES, podSubnetsOf } from './network.ts';
import { loadImage, plainServices, type ProxyMode, startNode, weighPods } from './node.ts';
import { step, until } from '../shell.ts';

export const REPOSITORY = 'localhost/berth';
export const TAG = 'lab';
export const BERTH_IMAGE = `${REPOSITORY}:${TAG}`;
export const BERTH_WORKLOADS = {
  agent: `${DEFAULT_NAMESPACE}/berth-agent`,
  controller: `${DEFAULT_NAMESPACE}/berth-controller`,
};

/** Hosts on a LAN, with nothing running on them. */
export async function bootNetwork(lab: Lab, nodes = NODES): Promise<void> {
  await lab.down();
  mkdirSync(lab.folder, { recursive: true, mode: 0o755 });
  await buildNetwork(lab, nodes);
}

/** etcd and an API server, with nothing else. */
export async function bootBareApi(lab: Lab, nodes: string[] = [], apiProgram?: string): Promise<void> {
  await bootNetwork(lab, nodes);
  await startStore(lab, apiProgram);
}

export async function bootControlPlane(lab: Lab, nodes: string[] = []): Promise<void> {
  await bootBareApi(lab, nodes);
  // The garbage collector looks for new kinds only every 30 s, so they come first.
  if (nodes.length === 0) await lab.kubectl('apply', '-f', 'crds/');
  startControllers(lab, nodes.length > 0);
  await until('the controller manager', () => lab.kubectl('get', 'serviceaccount', 'default'));
}

export function helm(lab: Lab, args: string[], input?: string): Promise<string> {
  const env = Object.fromEntries(
    ['CACHE', 'CONFIG', 'DATA'].map((kind) => [`HELM_${kind}_HOME`, join(lab.folder, 'helm')]),
  );
  return lab.on('client', ['helm', ...args, '--namespace', DEFAULT_NAMESPACE], {
    input,
    env: { ...env, KUBECACHEDIR: join(lab.folder, 'kubectl') },
  });
}

export async function installBerth(lab: Lab, { chart = 'config/chart', tag = TAG } = {}): Promise<void> {
  const image = ['--set', `image.repository=${REPOSITORY}`, '--set', `image.tag=${tag}`];
  await helm(lab, ['install', 'berth', chart, '--create-namespace', ...image]);
  await awaitRollout(lab);
}

export async function awaitRollout(lab: Lab): Promise<void> {
  await awaitWorkloads(lab, BERTH_WORKLOADS);
  const proxies = ['daemonset/berth-proxy', `--namespace=${DEFAULT_NAMESPACE}`];
  await lab.kubectl('wait', ...proxies, `--for=jsonpath={.status.numberReady}=${NODES.length}`, '--timeout=180s');
}

export interface ClusterOptions {
  proxyMode?: ProxyMode;
  /** In place of a bridge on each node and routes between them. */
  cni?: Addon;
  /** See `weighPods`. */
  podCores?: number;
}

async function installCni(lab: Lab, cni: Addon): Promise<void> {
  for (const node of NODES) {
    const podCIDRs = podSubnetsOf(node);
    const patch = JSON.stringify({ spec: { podCIDR: podCIDRs[0], podCIDRs } });
    await until(`node ${node}`, () => lab.kubectl('patch', 'node', node, '--patch', patch));
    const others = NODES.filter((other) => other !== node).flatMap(podSubnetsOf);
    await lab.ip(node, ...others.map((subnet) => `route delete ${subnet}`));
  }
  await installAddon(lab, cni);
}

/** Three real nodes that have Berth's image, and no load balancer yet. */
export async function bootNodes(
  lab: Lab,
  { proxyMode = 'nftables', cni, podCores = 1 }: ClusterOptions = {},
): Promise<void> {
  const archive = await buildImage(BERTH_IMAGE, { archive: `dist/${lab.name}.tar` });
  await step('Starting etcd, the API server, the controller manager and the scheduler', () =>
    bootControlPlane(lab, NODES),
  );
  await step(`Starting ${NODES.length} nodes with containerd, the kubelet and kube-proxy (${proxyMode})`, async () => {
    await packBusybox(join(lab.folder, 'busybox.tar'));
    for (const node of NODES) startNode(lab, node, { services: plainServices(lab, node, proxyMode), bridge: !cni });
    if (cni) await installCni(lab, cni);
    const ready = ['wait', '--for=condition=Ready', '--timeout=5s', ...NODES.map((node) => `node/${node}`)];
    await until(`the nodes (see ${lab.folder}/n1/kubelet.log)`, () => lab.kubectl(...ready), 120_000);
    await Promise.all(NODES.map((node) => loadImage(lab, node, archive)));
    rmSync(archive);
    weighPods(podCores);
  });
}

/** Three real nodes, running the real image through the real chart. */
export async function bootCluster(lab: Lab, options?: ClusterOptions): Promise<void> {
  await bootNodes(lab, options);
  await step('Installing the Helm chart', () => installBerth(lab));
}
