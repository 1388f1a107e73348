/** How `berth trace` says what a node does with a flow. */
import type { Denial, RuleOutcome, TracedBackend } from '../../api/traffic.ts';
import { someOf } from '../../api/values/text.ts';

export const socketText = (address: string, port?: number): string =>
  port ? `${address.includes(':') ? `[${address}]` : address}:${port}` : address;

export const backendText = ({ pod, address, port, node }: TracedBackend): string =>
  `${pod ? `${pod} at ` : ''}${socketText(address, port)}${node ? ` on ${node}` : ''}`;

const DROPS = {
  undeclared_port: 'drops it, as the port is not declared',
  source_range: 'drops it, as the source ranges do not admit the client',
  no_backend: 'refuses it, as no ready pod has the port',
};

function denialText({ range, pool, configMap }: Denial): string {
  const ofPool = configMap ? `ConfigMap ${configMap}` : 'deniedRanges';
  return `drops it, as ${range} is in ${pool ? `${ofPool} of pool ${pool}` : "the claim's denied ranges"}`;
}

export function outcomeText(outcome: RuleOutcome): string {
  if (outcome.is === 'dropped' && outcome.reason === 'denied') return denialText(outcome);
  if (outcome.is === 'dropped') return DROPS[outcome.reason];
  if (outcome.is === 'left') return `gives it to ${outcome.to}, which picks the pod`;
  if (outcome.is === 'handed') return `hands it to ${outcome.node}`;
  const [only, other] = outcome.backends;
  return other
    ? `sends it to one of ${someOf(outcome.backends.map(({ pod, address }) => pod ?? address))}`
    : `sends it to ${backendText(only!)}`;
}
