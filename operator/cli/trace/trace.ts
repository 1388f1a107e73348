/** `berth trace`: shows the path of one client's packet, according to the rules that are in force on each node. */
import { usesL2 } from '../../api/bgp.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import { Kinds } from '../../api/kinds.ts';
import type { ClientDrop, Inspections, RuleOutcome, TraceQuestion } from '../../api/traffic.ts';
import { contains, parseAddress, parseRange } from '../../api/values/address.ts';
import { firstFew, someOf, tidy } from '../../api/values/text.ts';
import { sessionsFor } from '../../core/bgp/routing.ts';
import { messageOf } from '../../lib/log.ts';
import { Agents, describeMissing, MissingPermissionError } from '../agents.ts';
import type { Connection } from '../connection.ts';
import { type Check, checkLines, type Format, hasProblem, print } from '../output.ts';
import { fixFor } from '../remedies.ts';
import { Snapshot } from '../snapshot.ts';
import { claimOf, type NamedTarget, type WITH_CLAIM } from '../target.ts';
import { traceLive } from './live.ts';
import { questionOf, type TraceFlags } from './question.ts';
import { backendText, outcomeText, socketText } from './wording.ts';

/** The most nodes to ask for a client's open flows, since each must read its whole conntrack table. */
const MOST_ASKED = 20;

interface Destination {
  claim: LoadBalancerClaim;
  binding?: VipBinding;
}

interface EntryPoint {
  step: Check;
  node?: string;
  isInside?: boolean;
}

function entryOf({ vip, client }: TraceQuestion, snapshot: Snapshot): EntryPoint {
  const [address, from, name] = [parseAddress(vip)!, parseAddress(client)!, 'Entry'];
  const ok = (node: string, message: string): EntryPoint => ({ node, step: { name, level: 'ok', message } });
  const clientNode = snapshot.members.find(
    ({ addresses }, index) =>
      addresses.some(({ text }) => text === client) ||
      snapshot.nodes[index]!.spec?.podCIDRs?.some((text) =>
        [parseRange(text)].some((range) => range && contains(range, from)),
      ),
  );
  if (clientNode)
    return {
      ...ok(clientNode.name, `the client is on ${clientNode.name}, which translates its packets itself`),
      isInside: true,
    };
  const binding = snapshot.bindingOf(address);
  const holder = binding && usesL2(binding.spec) ? binding.status?.node : undefined;
  if (holder) return ok(holder, `${holder} holds ${vip}, on ${binding?.status?.interface}`);
  const routed = snapshot.members.flatMap((member) => {
    const node = { ...member, sessions: member.report?.sessions };
    const sends = binding?.spec.announce?.length === 0 || sessionsFor(address, binding?.spec.routing, node).length > 0;
    return member.agent === 'live' && sends ? member.name : [];
  });
  if (routed[0]) return ok(routed[0], `the router picks one of ${someOf(routed)}; this trace starts at ${routed[0]}`);
  return { step: { name, level: 'problem', message: `no node announces ${vip}`, fix: `Run berth explain ${vip}.` } };
}

function stepOf(node: string, outcome: RuleOutcome, { claim: { status }, binding }: Destination): Check {
  const step: Check = {
    name: outcome.is === 'translated' ? 'Pod' : 'Node',
    level: 'ok',
    message: `${node} ${outcomeText(outcome)}`,
  };
  if (outcome.is === 'translated' && outcome.backends.length > 1)
    return { ...step, details: ["the client's port decides; pass --from ADDRESS:PORT"] };
  if (outcome.is !== 'dropped') return step;
  const drop: Check = { ...step, level: 'problem' };
  if (outcome.reason === 'no_backend') return { ...drop, reason: 'NoEndpoints', fix: fixFor('NoEndpoints') };
  if (outcome.reason === 'undeclared_port')
    return { ...drop, details: [`the ports are ${status?.summary?.ports || 'none'}`] };
  if (outcome.reason === 'denied') return { ...drop, reason: 'ClientsDenied', fix: fixFor('ClientsDenied') };
  const admitting = (who: string, ranges?: string[]): string[] =>
    ranges ? [`${who} ${someOf(ranges, 10) || 'nobody'}`] : [];
  const details = [
    ...admitting('they admit', status?.sourceRanges),
    ...(binding ? admitting(`pool ${denyingPoolOf(binding.spec)} admits at most`, binding.spec.sourceRanges) : []),
  ];
  return { ...drop, reason: 'ClientsDropped', details, fix: fixFor('ClientsDropped') };
}

function limitSteps(node: string, droppedBy: ClientDrop[], { status }: LoadBalancerClaim): Check[] {
  const limits: Partial<Record<ClientDrop, string | 0>> = {
    connection_limit: status?.connectionLimit && `the connection limit of ${status.connectionLimit}`,
    connection_rate: status?.connectionRate && `the connection rate of ${status.connectionRate} a second`,
  };
  return droppedBy
    .flatMap((by) => limits[by] || [])
    .map((limit) => ({
      name: 'Limit',
      level: 'warning',
      reason: 'ClientsLimited',
      message: `in the last minute, ${node} has dropped new connections of the client for ${limit}`,
      fix: fixFor('ClientsLimited'),
    }));
}

async function walk(
  agents: Agents,
  destination: Destination,
  question: TraceQuestion,
  first: string,
): Promise<Check[]> {
  const [steps, visited]: [Check[], string[]] = [[], []];
  for (let node: string | undefined = first; node && !visited.includes(node);) {
    visited.push(node);
    const answer: Inspections['trace']['answer'] | string = await agents
      .ask(node, 'trace', question)
      .catch((error: unknown) => {
        if (error instanceof MissingPermissionError) throw error;
        return messageOf(error);
      });
    if (typeof answer === 'string')
      return [
        ...steps,
        {
          name: 'Node',
          level: 'problem',
          message: `${node} cannot be asked: ${answer}`,
          fix: `Run berth explain node/${node}.`,
        },
      ];
    steps.push(...limitSteps(node, answer.droppedBy, destination.claim), stepOf(node, answer.outcome, destination));
    node = answer.outcome.is === 'handed' ? answer.outcome.node : undefined;
  }
  return steps;
}

/** Lists the client's open flows, which may have begun under other rules and so differ from the traced path. */
async function openFlows(agents: Agents, nodes: string[], question: TraceQuestion): Promise<Check[]> {
  const { answers, missing } = await agents.askAll(nodes.slice(0, MOST_ASKED), 'trace', {
    ...question,
    withFlows: true,
  });
  const flows = [...answers].flatMap(([node, answer]) =>
    answer.flows.map(
      ({ clientPort, backend }) => `from port ${clientPort}, through ${node}, to ${backendText(backend)}`,
    ),
  );
  const scope = nodes.length > MOST_ASKED ? [`only ${MOST_ASKED} of ${nodes.length} nodes were asked`] : [];
  const details = [...firstFew(flows, 10), ...missing.map(describeMissing), ...scope];
  return flows.length > 0
    ? [{ name: 'Flows', level: 'ok', message: 'the nodes know these flows of the client', details }]
    : [];
}

async function traceRules(
  connection: Connection,
  { agents, claim, question }: { agents: Agents; claim: LoadBalancerClaim; question: TraceQuestion },
  format?: Format,
): Promise<boolean> {
  const snapshot = await Snapshot.read(connection);
  connection.require(Kinds.binding, Kinds.node);
  const { client, clientPort, vip, port, protocol } = question;
  const { step, node, isInside } = entryOf(question, snapshot);
  const mode = claim.status?.forwarding?.mode;
  const message = `${protocol} from ${socketText(client, clientPort)} to ${socketText(vip, port)}${mode ? `; forwarding: ${mode}` : ''}`;
  const steps: Check[] = [{ name: 'Packet', level: 'ok', message }, step];
  if (node) {
    const others = mode === 'Direct' ? (claim.status?.backends ?? []).flatMap((backend) => backend.node ?? []) : [];
    const binding = snapshot.bindingOf(parseAddress(vip)!);
    const entries = usesL2(binding?.spec ?? {}) ? [] : agents.nodes;
    steps.push(...(await walk(agents, { claim, binding }, { ...question, isInside }, node)));
    steps.push(...(await openFlows(agents, tidy([node, ...others, ...entries]), question)));
  }
  print({ steps }, format, () => checkLines(steps));
  return !hasProblem(steps);
}

/** Returns whether the packet reaches a backend, or with `liveSeconds` whether any packet of the client was seen. */
export async function runTrace(
  connection: Connection,
  target: NamedTarget<(typeof WITH_CLAIM)[number]>,
  { liveSeconds, output, ...flags }: TraceFlags & { liveSeconds?: number; output?: Format },
): Promise<boolean> {
  const agents = await Agents.find(connection);
  const claim = await claimOf(connection, target);
  const question = questionOf(claim, flags);
  if (liveSeconds) return traceLive(connection, { agents, question, port: flags.port, seconds: liveSeconds }, output);
  return traceRules(connection, { agents, claim, question }, output);
}
