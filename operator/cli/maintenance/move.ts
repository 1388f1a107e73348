/** `berth move`: a planned move, in which the new holder answers before the old one stops. */
import { type Address, bindingName } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import { Kinds } from '../../api/kinds.ts';
import { Annotation } from '../../api/names.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { reportedStateOf } from '../../core/ipam/claim-state.ts';
import { describeFlaw } from '../../core/placement/eligibility.ts';
import { isSettled } from '../../core/placement/held.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import { type Format, print } from '../output.ts';
import { Snapshot } from '../snapshot.ts';
import { claimOf, type NamedTarget, type WITH_CLAIM } from '../target.ts';

const POLL_MS = 100;

export interface MoveRequest {
  address: Address;
  node: string;
  timeoutMs: number;
}

const isOn = (binding: VipBinding, node: string): boolean => isSettled(binding) && binding.spec.nodes[0] === node;

/** Asks for the move, and waits until it is done. */
export async function requestMove(
  { client }: Connection,
  { address, node, timeoutMs }: MoveRequest,
  signal?: AbortSignal,
): Promise<undefined> {
  const name = { name: bindingName(address) };
  const deadline = performance.now() + timeoutMs;
  await client.patch(Kinds.binding, name, { metadata: { annotations: { [Annotation.moveTo]: node } } });
  for (; ; await sleep(POLL_MS)) {
    signal?.throwIfAborted();
    const binding = await client.get(Kinds.binding, name);
    if (!binding) throw new Error(`${address.text} was released meanwhile`);
    const asking = binding.metadata.annotations?.[Annotation.moveTo] !== undefined;
    if (isOn(binding, node)) return;
    if (!asking && binding.spec.nodes[0] !== node)
      throw new Error(`the controller chose ${binding.spec.nodes[0]}; run berth explain ${address.text}`);
    if (performance.now() > deadline)
      throw new Error(
        `${asking ? 'no controller' : `the agent on ${node} never`} answered in time, and the request stands; run berth doctor`,
      );
  }
}

/** Returns the address's VipBinding. Throws if the address cannot be moved to the node. */
function bindingFor(address: Address, node: string, snapshot: Snapshot): VipBinding {
  const binding = snapshot.bindingOf(address);
  if (!binding || binding.spec.released)
    throw new Error(`${address.text} is not in use; berth status -A lists the addresses that are`);
  if (binding.spec.staticPorts)
    throw new Error(`${address.text} is the control plane's, whose static pods choose its node`);
  const flaws = snapshot.flawsOf(address, binding);
  const [flaw, others] = [flaws.get(node), someOf([...flaws].flatMap(([name, each]) => (each ? [] : name)))];
  const refusal = flaw
    ? describeFlaw(node, flaw, snapshot.members, address)
    : !flaws.has(node) && `${quote(node)} is not a node`;
  if (refusal) throw new Error(`${refusal}; ${address.text} can be on ${others || 'no node'}`);
  return binding;
}

/**
 * Moves an address, or all addresses of a named target. None moves if the node is ineligible for any of them. The JSON
 * or YAML output is a list for a named target, and one object for an address.
 */
export async function move(
  connection: Connection,
  target: Address | NamedTarget<(typeof WITH_CLAIM)[number]>,
  { node, timeoutMs, format }: Omit<MoveRequest, 'address'> & { format?: Format },
): Promise<void> {
  const snapshot = await Snapshot.read(connection);
  connection.require(Kinds.binding, Kinds.node, Kinds.lease, Kinds.berthNode);
  const addresses =
    'kind' in target
      ? reportedStateOf(await claimOf(connection, target)).grants.map(({ address }) => address)
      : [target];
  const moves = addresses.map((address) => ({ address, binding: bindingFor(address, node, snapshot) }));
  for (const { address, binding } of moves)
    if (!isOn(binding, node)) await requestMove(connection, { address, node, timeoutMs });
  const results = moves.map(({ address, binding }) => ({
    address: address.text,
    from: binding.status?.node,
    to: node,
  }));
  print('kind' in target ? results : results[0], format, () =>
    results.map(({ address, from }) =>
      from === node ? `${address} is on ${node} already` : `${address} moved from ${from ?? 'nowhere'} to ${node}`,
    ),
  );
}
