import { lab } from '../e2e/fixture.ts';
import { cpuMs, processesOf } from '../lab/clients/usage.ts';
import { NODES } from '../lab/cluster/network.ts';
import { pidsOf } from '../lab/cluster/node.ts';
import { seconds } from './report.ts';

export const pidsIn = async (kind, key) => (key ? await processesOf(lab, kind, key) : []).map(({ pid }) => pid);

/** Returns a function that prints where the CPU time has gone since. */
export async function profile(groups) {
  const proxies = (await Promise.all(NODES.map((node) => pidsOf(lab, node, 'kube-proxy', '--kubeconfig')))).flat();
  const plane = ['api', 'etcd', 'controller-manager'].map((name) => [name, [lab.pidOf(name)]]);
  const all = [...plane, ['kube-proxy', proxies], ['client', [process.pid]], ...Object.entries(groups)];
  const read = () => all.map(([, pids]) => pids.reduce((sum, pid) => sum + cpuMs(pid), 0));
  const before = read();
  return () => {
    try {
      const shares = read().map((total, index) => `${all[index][0]} ${seconds(total - before[index])}`);
      console.log(`    CPU: ${shares.join(', ')}`);
    } catch {
      console.log('    a process has ended meanwhile');
    }
  };
}
