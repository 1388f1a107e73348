/** `berth drain` and `berth undrain`. Each only changes a label on the Node, so its work survives an interruption. */
import { usesL2 } from '../../api/bgp.ts';
import type { VipBinding } from '../../api/binding.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import type { Address } from '../../api/values/address.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { sessionsFor } from '../../core/bgp/routing.ts';
import { describeFlaw } from '../../core/placement/eligibility.ts';
import { claimsEndedByMove, isSettled } from '../../core/placement/held.ts';
import { isDrained } from '../../core/placement/node-conditions.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import type { NodeInfo, Snapshot } from '../snapshot.ts';
import { type MaintenanceFlags, type Plan, readForPlan, runPlan, type PlanStep } from './plan.ts';

const POLL_MS = 500;

const isOn = ({ spec, status }: VipBinding, node: string): boolean =>
  !spec.released && (spec.nodes[0] === node || status?.node === node);

function memberNamed(node: string, { members }: Snapshot): NodeInfo {
  const member = members.find(({ name }) => name === node);
  if (!member) throw new Error(`${quote(node)} is not a node`);
  return member;
}

const setLabel = ({ client }: Connection, name: string, value: string | null): Promise<unknown> =>
  client.patch(Kinds.node, { name }, { metadata: { labels: { [Label.drained]: value } } });

const hasRoute = (address: Address, { spec }: VipBinding, node: NodeInfo): boolean =>
  sessionsFor(address, spec.routing, node).length > 0;

function whyStays(address: Address, binding: VipBinding, node: NodeInfo, snapshot: Snapshot): string | undefined {
  if (binding.spec.staticPorts) return "it is the control plane's, and fails over when the node stops";
  const drained = { ...node, labels: { ...node.labels, [Label.drained]: 'true' } };
  const members = snapshot.members.map((each) => (each === node ? drained : each));
  const flaws = snapshot.flawsOf(address, binding, members);
  const others = members.filter((each) => each !== drained);
  if (flaws.get(node.name) && others.some(({ name }) => !flaws.get(name))) return undefined;
  const causes = others.map(({ name }) => describeFlaw(name, flaws.get(name) ?? 'drained', members, address));
  return someOf(causes, 3) || 'there is no other node';
}

/** Lists what the drain still waits for: addresses that have not finished moving, and the node's BGP routes. */
async function outstanding(
  { client }: Connection,
  node: NodeInfo,
  { steps, staying }: Plan,
  sendsRoutes: boolean,
): Promise<string[]> {
  const [moving, stuck] = [steps, staying].map((list) => new Set(list.map(({ address }) => address)));
  const addresses = (await client.list(Kinds.binding, {})).items.flatMap((binding) => {
    const { address, released } = binding.spec;
    const isArriving = moving!.has(address) && !released && !isSettled(binding);
    return !stuck!.has(address) && (isOn(binding, node.name) || isArriving) ? address : [];
  });
  const hasWithdrawn = !sendsRoutes || (await client.get(Kinds.berthNode, { name: node.name }))?.status?.drained;
  return hasWithdrawn ? addresses : [...addresses, 'its routes'];
}

export async function drain(connection: Connection, name: string, flags: MaintenanceFlags): Promise<boolean> {
  const snapshot = await readForPlan(connection);
  const node = memberNamed(name, snapshot);
  const plan: Plan = { steps: [], staying: [] };
  for (const { address, binding } of snapshot.inUse) {
    const why = isOn(binding, name) && whyStays(address, binding, node, snapshot);
    const leaves = isOn(binding, name) && usesL2(binding.spec);
    if (why) plan.staying.push({ address: address.text, why });
    else if (leaves || (hasRoute(address, binding, node) && !node.report?.drained)) {
      const change = leaves ? `leaves ${name}` : `loses its route through ${name}`;
      plan.steps.push({ address: address.text, change, endsConnectionsOf: claimsEndedByMove(address, snapshot) });
    }
  }
  const sendsRoutes = node.agent === 'live' && !!node.sessions?.length;

  plan.carryOut = async (tell) => {
    await setLabel(connection, name, 'true');
    const deadline = performance.now() + flags.timeout * 1000;
    for (let reportedCount = 0; ; await sleep(POLL_MS)) {
      const left = await outstanding(connection, node, plan, sendsRoutes);
      if (left.length === 0) break;
      if (performance.now() > deadline) throw new Error(`${name} has not given up ${someOf(left)} in time`);
      if (left.length !== reportedCount) tell(`waiting for ${someOf(left)}`);
      reportedCount = left.length;
    }
    const stuck = someOf(plan.staying.map(({ address }) => address));
    const served = someOf(snapshot.claimsServedOn(name).map(({ metadata }) => keyOf(metadata)));
    const pods = served && `Its pods still serve ${served}, so run kubectl drain ${name} before a reboot.`;
    if (stuck) return `${name} is drained, but a reboot would interrupt ${stuck}. ${pods}`.trim();
    return pods ? `${name} is drained. ${pods}` : `${name} is drained, and safe to reboot.`;
  };
  return runPlan(plan, flags);
}

export async function undrain(connection: Connection, name: string, flags: MaintenanceFlags): Promise<boolean> {
  const snapshot = await readForPlan(connection);
  const node = memberNamed(name, snapshot);
  if (!isDrained(node.labels)) return runPlan({ steps: [], staying: [] }, flags);
  const steps = snapshot.inUse.flatMap(({ address, binding }): PlanStep | [] => {
    if (!hasRoute(address, binding, node) || binding.spec.nodes.includes(name)) return [];
    return {
      address: address.text,
      change: `gets a route through ${name}`,
      endsConnectionsOf: claimsEndedByMove(address, snapshot),
    };
  });
  const carryOut = async (): Promise<string> => {
    await setLabel(connection, name, null);
    return `${name} may hold addresses again; berth rebalance gives it its share.`;
  };
  return runPlan({ steps, staying: [], carryOut }, flags);
}
