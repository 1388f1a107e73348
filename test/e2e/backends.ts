// Pods behind a Service, and connections to them.
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { echoPod } from '../lab/clients/objects.ts';
import { ask, Flow } from '../lab/clients/traffic.ts';
import { NODES } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';
import { api, BOTH } from './fixture.ts';

export const BEHIND_WEB = { ...BOTH, selector: { app: 'web' } };
/** The pods that every test starts with. */
export const ECHOES = NODES.map((node) => `echo-${node}`);

/** Deletes a pod, and has its server end. */
export async function kill(name) {
  await succeeds(api.delete('pod', name));
  await until(`${name} to go`, async () => {
    const pod = await api.get('pod', name);
    if (pod?.status.podIP) await succeeds(ask('udp', pod.status.podIP, 7779, 'exit', 100));
    return !pod;
  });
}

/** Starts a pod of `BEHIND_WEB`. Once deleted, it goes on serving until it is killed. */
export async function startBackend(name, node, spec = {}) {
  const pod = echoPod(node, { labels: { app: 'web' } }, { terminationGracePeriodSeconds: 600, ...spec });
  // Without one it is ready, and gets connections, before it listens.
  pod.spec.containers[0].startupProbe = { tcpSocket: { port: 7779 }, periodSeconds: 1, failureThreshold: 180 };
  await api.create('pod', name, pod);
  afterwards(() => kill(name));
  await until(`${name} to listen`, async () => ask('udp', (await api.get('pod', name)).status.podIP, 7779, 'up?', 200));
}

/** The replies to that many new connections. */
export async function repliesOf(protocol, vip, count, { port = 80, timeoutMs = 5000 } = {}) {
  const replies = [];
  await inParallel(count, async () => replies.push(await ask(protocol, vip, port, 'hello', timeoutMs)));
  return replies;
}

export const podsIn = (replies) => [...new Set(replies.map(({ pod }) => pod))].sort();

/** Waits until new connections reach just these pods, and none fails. */
export async function servedBy(vips, pods, { protocols = ['tcp', 'udp'], port } = {}) {
  for (const vip of vips) {
    for (const protocol of protocols)
      await until(`${vip} to be served by ${pods.join()} over ${protocol}`, async () =>
        expect(podsIn(await repliesOf(protocol, vip, 40, { port, timeoutMs: 900 }))).to.deep.equal(pods),
      );
  }
}

/** Opens lasting connections. Each knows its `vip`, its `protocol` and its `pod`. */
export async function openFlows(vips, protocols, count = 30) {
  const flows = vips.flatMap((vip) =>
    protocols.flatMap((protocol) =>
      Array.from({ length: count }, () => Object.assign(new Flow(protocol, vip, 80), { protocol, vip })),
    ),
  );
  afterwards(() => flows.forEach((flow) => flow.close()));
  await inParallel(flows.length, async (index) => (flows[index].pod = (await flows[index].ask()).pod));
  return flows;
}

/** The pod that answers on each flow now, or the error that has ended it. */
export function fatesOf(flows) {
  const fateOf = (flow) => flow.error?.code ?? (flow.hasEnded ? 'EOF' : flow.ask('again', 500).then(({ pod }) => pod));
  return Promise.all(flows.map((flow) => until('an answer or an error', () => fateOf(flow), 30_000)));
}

export async function expectIntact(flows) {
  expect(flows).not.to.have.length(0);
  expect(await fatesOf(flows)).to.deep.equal(flows.map(({ pod }) => pod));
}
