// Ways to break a pod that Kubernetes goes on calling ready, and a client that keeps connecting meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, lab } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { inNode } from '../lab/cluster/node.ts';
import { succeeds } from '../lab/shell.ts';

const LONGEST_MS = 10 * 60_000;

/** Returns a function that runs nft in the pod's own network. */
export async function nftIn(name) {
  const { spec, status } = await api.get('pod', name);
  const find = `for ns in $(ls /run/netns); do ip -n $ns address | grep -qF ' ${status.podIP}/' && echo $ns; done; true`;
  const netns = await inNode(lab, spec.nodeName, ['sh', '-c', find]);
  return (command) => inNode(lab, spec.nodeName, ['nsenter', `--net=/run/netns/${netns}`, 'nft', command]);
}

/** Gives a pod a rule for all that it receives. Returns a function that takes it away. */
export async function filterIn(name, rule = 'drop') {
  const nft = await nftIn(name);
  await nft(`table inet fault { chain in { type filter hook input priority 0; ${rule}; }; }`);
  const mend = () => succeeds(nft('delete table inet fault'));
  afterwards(mend);
  return mend;
}

/** The kernel deletes a link's IPv6 addresses when it goes down, so the returned function adds them again. */
export async function takeBridgeDown(node) {
  const [{ addr_info: all }] = JSON.parse(await lab.on(node, ['ip', '-json', 'address', 'show', 'cni0']));
  const lost = all.filter(({ family, scope }) => family === 'inet6' && scope === 'global');
  const mend = () =>
    lab.ip(
      node,
      'link set cni0 up',
      ...lost.map(({ local, prefixlen }) => `address replace ${local}/${prefixlen} dev cni0`),
    );
  afterwards(mend);
  await lab.ip(node, 'link set cni0 down');
  return mend;
}

/** Connects every so often until the test ends. Each attempt is recorded with its start, and whether it succeeded. */
export function keepConnecting(vips, { port = 80, everyMs = 50, timeoutMs = 900 } = {}) {
  const [attempts, until] = [[], performance.now() + LONGEST_MS];
  const connect = async (vip) => {
    const at = performance.now();
    attempts.push({ at, vip, ok: await accepts(vip, port, timeoutMs) });
  };
  const timer = setInterval(() => (performance.now() < until ? vips.forEach(connect) : clearInterval(timer)), everyMs);
  afterwards(() => clearInterval(timer));
  /** The attempts that begin in the next `ms`. */
  const next = async (ms) => {
    const from = performance.now();
    await sleep(ms + timeoutMs + 100);
    return attempts.filter(({ at }) => at >= from && at < from + ms);
  };
  return { attempts, next, stop: () => clearInterval(timer) };
}

export const silentPorts = async () =>
  (await api.list('berthNode')).flatMap(({ metadata, status }) =>
    (status.silentPods ?? []).map(({ port, state }) => `${metadata.name} ${port} ${state}`),
  );
