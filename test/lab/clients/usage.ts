/** What the lab's processes cost. */
import { closeSync, existsSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { workloadArgs } from '../cluster/addon.ts';
import type { Lab } from '../lab.ts';

const PAGE_BYTES = 4096;

/** The CPU time of a process and of the programs that it has run. Linux reports it in hundredths of a second. */
export function cpuMs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ');
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * 10, 0);
}

/** The CPU time of the threads that a process has now, to the nanosecond. */
export const exactCpuMs = (pid: number): number =>
  readdirSync(`/proc/${pid}/task`)
    .map((thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')) / 1e6)
    .reduce((sum, ms) => sum + ms);

const memoryMiB = (pid: number, field: string): number =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024;

export const residentMiB = (pid: number): number => memoryMiB(pid, 'VmRSS');
/** Without the pages of programs and libraries, which are shared, and which the kernel drops and reads again as it likes. */
export const anonymousMiB = (pid: number): number => memoryMiB(pid, 'RssAnon');
export const peakMiB = (pid: number): number => memoryMiB(pid, 'VmHWM');

const familyOf = (pid: number): number[] => [
  pid,
  ...(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? []).map(Number).flatMap(familyOf),
];

/** Adds the physical pages that a process has in memory. */
function addPages(pid: number, pages: Set<bigint>): void {
  const pagemap = openSync(`/proc/${pid}/pagemap`, 'r');
  const mappings = readFileSync(`/proc/${pid}/smaps`, 'utf8').matchAll(/^(\w+)-(\w+) [^]*?^Rss: +(\d+)/gm);
  for (const [, start, end, resident] of mappings) {
    if (resident === '0') continue;
    const [first, last] = [start, end].map((hex) => BigInt(`0x${hex}`) / BigInt(PAGE_BYTES));
    const entries = new BigUint64Array(Number(last! - first!));
    readSync(pagemap, entries, 0, entries.byteLength, first! * 8n);
    for (const entry of entries) if (entry >> 63n) pages.add(BigInt.asUintN(55, entry));
  }
  closeSync(pagemap);
}

/** The memory of these processes and their children, in which a page that several share counts once. */
export function togetherMiB(pids: number[]): number {
  const pages = new Set<bigint>();
  for (const pid of pids.flatMap(familyOf)) addPages(pid, pages);
  if (pages.size < 2) throw new Error('the kernel shows no physical pages; that needs CAP_SYS_ADMIN');
  return (pages.size * PAGE_BYTES) / 2 ** 20;
}

interface RunningPod {
  metadata: { name: string; deletionTimestamp?: string };
  spec: { nodeName: string };
  status: { containerStatuses?: { containerID?: string }[] };
}

/** The first process of each pod of a DaemonSet or Deployment. */
export async function processesOf(
  lab: Lab,
  kind: 'daemonset' | 'deployment',
  key: string,
): Promise<{ pod: string; node: string; pid: number }[]> {
  const [name = '', namespace = ''] = workloadArgs(kind, key);
  const labels = await lab.kubectl('get', name, namespace, '--output=jsonpath={.spec.selector.matchLabels}');
  const selector = Object.entries(JSON.parse(labels) as object).map((pair) => pair.join('='));
  const pods = await lab.kubectl('get', 'pods', namespace, `--selector=${selector.join()}`, '--output=json');
  return (JSON.parse(pods) as { items: RunningPod[] }).items
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ metadata, spec, status }) => ({
      pod: metadata.name,
      node: spec.nodeName,
      pid: firstProcessOf(status.containerStatuses?.[0]?.containerID),
    }));
}

/** containerd gives each container a cgroup of its own, under cgroup v2 or v1. */
export function firstProcessOf(containerId = ''): number {
  const cgroup = `k8s.io/${containerId.replace('containerd://', '')}/cgroup.procs`;
  const path = [`/sys/fs/cgroup/${cgroup}`, `/sys/fs/cgroup/pids/${cgroup}`].find((each) => existsSync(each));
  if (!path) throw new Error(`container "${containerId}" does not run`);
  const pids = readFileSync(path, 'utf8').trim().split('\n').map(Number);
  return pids.find((pid) => /^NSpid:.*\t1$/m.test(readFileSync(`/proc/${pid}/status`, 'utf8')))!;
}
