/** `berth rebalance`: spreads the addresses evenly over the nodes, even where a move ends connections. */
import { parseAddress } from '../../api/values/address.ts';
import { claimsEndedByMove, heldOf } from '../../core/placement/held.ts';
import { planRebalance } from '../../core/placement/rebalance.ts';
import type { Connection } from '../connection.ts';
import { requestMove } from './move.ts';
import { type MaintenanceFlags, type Plan, readForPlan, runPlan } from './plan.ts';

export async function rebalance(connection: Connection, flags: MaintenanceFlags): Promise<boolean> {
  const snapshot = await readForPlan(connection);
  const held = snapshot.inUse.flatMap(({ binding }) => heldOf(binding, snapshot.members, snapshot) ?? []);
  const moves = planRebalance(held).map((move) => ({ ...move, address: parseAddress(move.address)! }));
  const steps = moves.map(({ address, from, to }) => ({
    address: address.text,
    change: `moves from ${from} to ${to}`,
    endsConnectionsOf: claimsEndedByMove(address, snapshot),
  }));
  const carryOut: Plan['carryOut'] = async (tell) => {
    for (const [index, { address, to }] of moves.entries()) {
      await requestMove(connection, { address, node: to, timeoutMs: flags.timeout * 1000 });
      tell(`${index + 1}/${moves.length} ${address.text} is on ${to}`);
    }
    return `Moved ${moves.length} of ${held.length} addresses.`;
  };
  return runPlan({ steps, staying: [], carryOut: moves.length > 0 ? carryOut : undefined }, flags);
}
