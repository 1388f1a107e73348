/** A node: containerd, the kubelet and kube-proxy, with mounts and process ids of their own. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { BUSYBOX_IMAGE } from '../install/archives.ts';
import type { Lab } from '../lab.ts';
import { ipv4Of, ipv6Of, POD_RANGES, podSubnetsOf } from './network.ts';
import { run } from '../shell.ts';

export type ProxyMode = 'nftables' | 'iptables';

/** The kubelet writes these machine-wide settings unless it finds them so. It is shown files in their place. */
const KUBELET_SYSCTLS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};

const cniConfig = (node: string): object => ({
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      bridge: 'cni0',
      isGateway: true,
      hairpinMode: true,
      ipam: {
        type: 'host-local',
        ranges: podSubnetsOf(node).map((subnet) => [{ subnet }]),
        routes: [{ dst: '0.0.0.0/0' }, { dst: '::/0' }],
      },
    },
  ],
});

// Root may lack CAP_SYS_RESOURCE, hence restrict_oom_score_adj here and KubeletInUserNamespace below.
const containerdConfig = (folder: string): string => `version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "${folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${BUSYBOX_IMAGE}"
disable_apparmor = true
restrict_oom_score_adj = true

`;

/** What any kubelet needs to run in the lab. */
export const KUBELET_CONFIG = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
  // With no cgroup for each pod, the code that resizes pods can crash the kubelet.
  featureGates: { KubeletInUserNamespace: true, InPlacePodVerticalScaling: false },
  // Kubelets that manage one cgroup tree remove each other's pods.
  cgroupsPerQOS: false,
  enforceNodeAllocatable: ['none'],
  failSwapOn: false,
  resolvConf: '',
  volumePluginDir: '/var/lib/kubelet/volume-plugins',
  imageGCHighThresholdPercent: 100,
  evictionHard: { 'memory.available': '10Mi' },
};

const kubeletConfig = (folder: string): object => ({
  ...KUBELET_CONFIG,
  staticPodPath: join(folder, 'manifests'),
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
});

/** The lines of shell that start a kubelet and kube-proxy for the lab's own control plane. */
export const plainServices = (lab: Lab, node: string, proxyMode: ProxyMode): string[] => [
  `kubelet --config=kubelet.json --kubeconfig=${lab.kubeconfig} --node-ip=${ipv4Of(node)},${ipv6Of(node)} >kubelet.log 2>&1 &`,
  `kube-proxy --kubeconfig=${lab.kubeconfig} --proxy-mode=${proxyMode} --cluster-cidr=${POD_RANGES.join()} --conntrack-max-per-core=0 >kube-proxy.log 2>&1 &`,
];

function bootScript(lab: Lab, node: string, services: string[]): string {
  const masks = Object.keys(KUBELET_SYSCTLS).filter((key) => existsSync(`/proc/sys/${key}`));
  return [
    'set -e',
    `cd ${join(lab.folder, node)}`,
    `hostname ${node}`,
    'mount -t tmpfs tmpfs /run',
    'mount --bind lib /var/lib',
    'mount --bind log /var/log',
    'mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work /etc',
    'mount -t overlay overlay -o lowerdir=/opt,upperdir=opt-upper,workdir=opt-work /opt',
    'mkdir -p /opt/cni/bin /etc/cni/net.d',
    'cp --symbolic-link --remove-destination /usr/lib/cni/* /opt/cni/bin',
    'mount --bind cni /etc/cni/net.d',
    'mount --make-rshared /',
    ...masks.map((key) => `mount --bind sysctl/${key.replaceAll('/', '.')} /proc/sys/${key}`),
    'containerd --config containerd.toml >containerd.log 2>&1 &',
    'until ctr version >/dev/null 2>&1; do sleep 0.2; done',
    'ctr --namespace k8s.io images import ../busybox.tar',
    ...services,
    'wait',
  ].join('\n');
}

export function startNode(lab: Lab, node: string, { services, bridge }: { services: string[]; bridge: boolean }): void {
  const folder = join(lab.folder, node);
  for (const name of ['cni', 'etc', 'etc-work', 'lib', 'log', 'manifests', 'opt-upper', 'opt-work', 'sysctl'])
    mkdirSync(join(folder, name), { recursive: true });
  const files = {
    ...(bridge && { 'cni/pods.conflist': JSON.stringify(cniConfig(node)) }),
    'containerd.toml': containerdConfig(folder),
    'kubelet.json': JSON.stringify(kubeletConfig(folder)),
    'boot.sh': bootScript(lab, node, services),
    ...Object.fromEntries(
      Object.entries(KUBELET_SYSCTLS).map(([key, value]) => [`sysctl/${key.replaceAll('/', '.')}`, `${value}\n`]),
    ),
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  lab.start(`${node}-boot`, node, [
    'unshare',
    '--mount',
    '--uts',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    'bash',
    join(folder, 'boot.sh'),
  ]);
}

/**
 * Sets the CPU weight of all pods together, in cores. Each process of the lab weighs as one core, and so do the pods
 * by default, as these kubelets manage no cgroup. A real kubelet gives its pods the weight of all its node's cores.
 */
export function weighPods(cores: number): void {
  const isUnified = existsSync('/sys/fs/cgroup/cgroup.controllers');
  const [folder, file, core] = isUnified ? ['k8s.io', 'cpu.weight', 100] : ['cpu/k8s.io', 'cpu.shares', 1024];
  const path = join('/sys/fs/cgroup', folder, file);
  mkdirSync(dirname(path), { recursive: true });
  if (existsSync(path)) writeFileSync(path, `${core * cores}`);
}

/** Runs a command with a node's own mounts and process ids. */
export async function inNode(lab: Lab, node: string, command: string[]): Promise<string> {
  const init = await run(['pgrep', '--parent', String(lab.pidOf(`${node}-boot`))]);
  return run(['nsenter', `--target=${init}`, '--mount', '--pid', '--net', '--uts', ...command]);
}

export const loadImage = (lab: Lab, node: string, archive: string): Promise<string> =>
  inNode(lab, node, ['ctr', '--namespace', 'k8s.io', 'images', 'import', resolve(archive)]);

/** The processes on a node whose arguments include these in a row, by the ids that this machine knows them by. */
export async function pidsOf(lab: Lab, node: string, ...args: string[]): Promise<number[]> {
  const commandOf = (pid: number): string => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8');
    } catch {
      return '';
    }
  };
  return (await lab.pidsOn(node)).filter((pid) => commandOf(pid).includes(args.join('\0')));
}

export const agentPid = async (lab: Lab, node: string): Promise<number | undefined> =>
  (await pidsOf(lab, node, 'berth.cjs', 'agent', '--namespace'))[0];

export const kubeletPid = async (lab: Lab, node: string): Promise<number | undefined> =>
  (await pidsOf(lab, node, 'kubelet', '--config=kubelet.json'))[0];
