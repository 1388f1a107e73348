/** What the controller and the CLI both need to know of an address before they move it. */
import { usesL2 } from '../../api/bgp.ts';
import type { VipBinding } from '../../api/binding.ts';
import { Annotation } from '../../api/names.ts';
import { type Address, addressOfBinding } from '../../api/values/address.ts';
import type { Inventory } from '../ipam/inventory.ts';
import type { Candidate } from './candidate.ts';
import { judgeNodes } from './eligibility.ts';
import { needsOf, type Objects } from './needs.ts';
import { bestOf, scoreOf } from './preference.ts';
import type { MovableAddress } from './rebalance.ts';

export type View = Objects & { inventory: Inventory };

/** The claims on an address that lose their connections when it moves, as only the holder tracks them. */
export const claimsEndedByMove = (address: Address, { inventory }: View): string[] =>
  inventory.allocations.claimsOn(address).flatMap(({ key, mode = 'Direct' }) => (mode === 'Direct' ? [] : key));

/** Whether the intended holder has the address, and no move is under way. */
export const isSettled = ({ metadata, spec, status }: VipBinding): boolean =>
  !!status?.node &&
  status.node === spec.nodes[0] &&
  status.epoch === spec.epoch &&
  !metadata.annotations?.[Annotation.moveTo];

/** Describes an address for `planRebalance`. Undefined without L2, where the first node only reports on it. */
export function heldOf(
  binding: VipBinding,
  nodes: readonly Candidate[],
  view: View,
  mayMove: (endsConnections: boolean) => boolean = () => true,
): MovableAddress | undefined {
  const { metadata, spec } = binding;
  const address = addressOfBinding(metadata.name);
  const holder = metadata.annotations?.[Annotation.moveTo] ?? spec.nodes[0];
  if (!address || !holder || !usesL2(spec)) return undefined;
  const held = { address: address.text, holder, endsConnections: claimsEndedByMove(address, view).length > 0 };
  if (spec.staticPorts || !isSettled(binding) || !mayMove(held.endsConnections)) return { ...held, targets: [] };

  const needs = needsOf(address, view.inventory.allocations.claimsOn(address), spec, view);
  const flawOf = judgeNodes(nodes, needs, spec.nodes);
  const eligible = nodes.filter((node) => !flawOf(node) && (!node.lastChoice || node.name === holder));
  const current = eligible.find(({ name }) => name === holder);
  const score = current ? scoreOf(current, needs) : Infinity;
  const best = bestOf(eligible, needs).filter((node) => node !== current && scoreOf(node, needs) >= score);
  return { ...held, targets: best.map(({ name }) => name), isMisplaced: !!best[0] && scoreOf(best[0], needs) > score };
}
