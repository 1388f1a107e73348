/** When the node shuts down, the agent stays until it has given up its addresses and routes, which only it can do. */
import type { VipBinding } from '../api/binding.ts';
import { type Address, addressOfBinding } from '../api/values/address.ts';
import { conditionsOf } from '../core/placement/node-conditions.ts';
import { sleep } from '../lib/waiting.ts';
import type { ReportContext } from './report/context.ts';

/** How long to wait for the Node to show a shutdown, as the kubelet's SIGTERM may reach the agent first. */
const NOTICE_MS = 500;
/** How long to wait for the handover. The process ends 5 s after the signal. */
const HANDOVER_MS = 4000;
const POLL_MS = 50;

/** Waits until the node has given up its addresses and routes. A mere restart moves none, and waits `NOTICE_MS`. */
export async function awaitHandover({ settings: { nodeName }, caches, node, log }: ReportContext): Promise<void> {
  const started = performance.now();
  const isShuttingDown = (): boolean => caches.ownNode.values().some((own) => conditionsOf(own).shuttingDown);
  const mayHold = ({ spec, status }: VipBinding): boolean =>
    !spec.staticPorts && (status?.node === nodeName || !!spec.formerNodes?.includes(nodeName));
  let held: Address[] = caches.bindings
    .values()
    .flatMap((binding) => (mayHold(binding) && addressOfBinding(binding.metadata.name)) || []);
  while (
    (held.length > 0 || node.sendsRoutes) &&
    performance.now() - started < (isShuttingDown() ? HANDOVER_MS : NOTICE_MS)
  ) {
    await sleep(POLL_MS);
    if (!isShuttingDown()) continue;
    const statuses = await Promise.all(held.map((address) => node.statusOf(address)));
    held = held.filter((_, index) => statuses[index]!.is === 'holder');
  }
  if (isShuttingDown()) log.info('stopping with the node', { addressesLeft: held.length });
}
