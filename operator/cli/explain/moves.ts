import type { PastMove, VipBinding } from '../../api/binding.ts';
import type { Address } from '../../api/values/address.ts';
import { ageOf, type Check } from '../output.ts';

export const describeMove = ({ text }: Address, { at, from, to, cause }: PastMove): string =>
  `${text} moved from ${from} to ${to} at ${at.slice(0, 19)}Z, ${ageOf(at)} ago, as ${cause}`;

/** The step that lists an address's past moves, newest first. */
export function moveSteps(address: Address, { spec }: VipBinding): Check[] {
  const [message, ...details] = (spec.moves ?? []).map((move) => describeMove(address, move)).reverse();
  return message ? [{ name: 'Moves', level: 'ok', message, details }] : [];
}
