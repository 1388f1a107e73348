// A Service with no selector, whose EndpointSlices a test writes itself. Its endpoints are the echo servers, named by their node.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, BOTH, lab } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { firstProcessOf } from '../lab/clients/usage.ts';
import { run } from '../lab/shell.ts';

/** kube-proxy syncs at most once a second. */
const SYNC_MS = 1500;

export const NO_SELECTOR = { ...BOTH, selector: undefined };
export const READY = { conditions: { ready: true, serving: true, terminating: false } };
export const UNREADY = { conditions: { ready: false, serving: false, terminating: false } };
export const TERMINATING = { conditions: { ready: false, serving: true, terminating: true } };
export const STOPPING = { conditions: { ready: false, serving: false, terminating: true } };

/** Writes one slice of the Service `web` for each family, and waits until the nodes can have followed. */
export async function publish(byNode, { slice = 'web', port = 7777 } = {}) {
  for (const [index, addressType] of ['IPv4', 'IPv6'].entries()) {
    const endpoints = await Promise.all(
      Object.entries(byNode).map(async ([nodeName, fields]) => {
        const { podIPs } = (await api.get('pod', `echo-${nodeName}`)).status;
        return { addresses: [podIPs[index].ip], nodeName, ...fields };
      }),
    );
    const name = `${slice}-${addressType.toLowerCase()}`;
    const ports = ['TCP', 'UDP'].map((protocol) => ({ name: `${protocol.toLowerCase()}-80`, protocol, port }));
    const metadata = { labels: { 'kubernetes.io/service-name': 'web' } };
    if (await api.get('endpointSlice', name)) await api.patch('endpointSlice', name, { endpoints });
    else await api.create('endpointSlice', name, { metadata, addressType, ports, endpoints });
  }
  await sleep(SYNC_MS);
}

/** Gives a node's echo server a second interface, as Multus does. */
export async function plugIntoLan(node) {
  const pid = firstProcessOf((await api.get('pod', `echo-${node}`)).status.containerStatuses[0].containerID);
  const [port, host] = [`echo-${node}`, `6${node.slice(1)}`];
  await lab.ip('switch', `link add ${port} type veth peer name net1 netns ${pid}`, `link set ${port} master lan up`);
  afterwards(() => lab.ip('switch', `link delete ${port}`));
  for (const command of [
    `address add 192.0.2.${host}/24 dev net1`,
    `address add 2001:db8::${host}/64 dev net1 nodad`,
    'link set net1 up',
  ])
    await run(['nsenter', `--net=/proc/${pid}/ns/net`, 'ip', ...command.split(' ')]);
}
