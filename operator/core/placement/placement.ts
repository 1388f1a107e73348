/** Decides who should hold an address. Nothing moves without a cause, and nothing moves back. */
import type { PastMove } from '../../api/binding.ts';
import type { Verdict } from '../../api/conditions.ts';
import { Label } from '../../api/names.ts';
import type { Finding, Reason } from '../../api/reasons.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { ascending } from '../../lib/ascending.ts';
import type { Candidate, Needs } from './candidate.ts';
import { allExcluded, describeFlaw, type Flaw, type FlawOf, judgeNodes } from './eligibility.ts';
import { firstEligible, scoreOf } from './preference.ts';

export const STANDBYS = 2;
const SHOWN_CAUSES = 5;
/** The flaws that suggest that a holder has failed, so that a standby may already have taken the address. */
export const FAILURES: (Flaw | undefined)[] = ['agent', 'guard', 'carrier', 'interface', 'outOfService', 'proxy'];

export interface CurrentPlacement {
  nodes: string[];
  epoch: number;
  /** What the real holder last reported. */
  reported?: { node: string; epoch: number };
  /** A planned move that somebody asked for. */
  moveTo?: string;
  isRebalancing?: boolean;
}

export interface Placement {
  nodes: string[];
  epoch: number;
  verdict: Verdict;
  /** Moves and refused moves, to be recorded as Events. */
  news: Finding[];
  moves: Omit<PastMove, 'at'>[];
}

interface Judgement {
  nodes: readonly Candidate[];
  flawOf: FlawOf;
  /** Why a node is not eligible. */
  explain: (node: string) => string;
}

const byName = (a: Candidate, b: Candidate): number => ascending(a.name, b.name);

/**
 * The holder and its standbys: the most preferred nodes, then those that follow it by name. A holder's addresses thus
 * share their standbys, and one heartbeat serves them all.
 */
function withStandbys(holder: string, needs: Needs, { nodes, flawOf }: Judgement): string[] {
  const others = needs.pin ? [] : nodes.filter(({ name }) => name !== holder);
  const standbys = firstEligible(
    others,
    { count: STANDBYS, flawOf },
    (a, b) =>
      scoreOf(b, needs) - scoreOf(a, needs) || Number(a.name < holder) - Number(b.name < holder) || byName(a, b),
  );
  return [holder, ...standbys.map(({ name }) => name)];
}

/** The most preferred node with the fewest addresses. A `lastChoice` node is picked only if there is no other. */
function newHolder(needs: Needs, load: (node: string) => number, { nodes, flawOf }: Judgement): string | undefined {
  const compare = (a: Candidate, b: Candidate): number =>
    Number(!!a.lastChoice) - Number(!!b.lastChoice) ||
    scoreOf(b, needs) - scoreOf(a, needs) ||
    load(a.name) - load(b.name) ||
    byName(a, b);
  return firstEligible(nodes, { count: 1, flawOf }, compare)[0]?.name;
}

/** With no eligible node, an address stays where it is, unless the pool's nodeSelector rules that node out. */
function stranded(
  needs: Needs,
  holder: Candidate | undefined,
  current: CurrentPlacement,
  { nodes, flawOf, explain }: Judgement,
): Omit<Placement, 'news' | 'moves'> {
  const stays = holder && flawOf(holder) !== 'selector';
  const failed = stays && !needs.pin && ['agent', 'guard', 'carrier'].includes(flawOf(holder) ?? '');
  // When all agents seem gone, the fault may be the API server's, and the standbys are then all still there.
  const standbys = failed ? current.nodes.filter((name) => name !== holder.name).slice(0, STANDBYS) : [];
  const names = nodes.map(({ name }, index) => (index < SHOWN_CAUSES ? explain(name) : name));
  const causes = needs.pin ? explain(needs.pin) : someOf(names, SHOWN_CAUSES);
  const message = `no node may hold ${needs.address.text}: ${causes || 'the cluster has no nodes'}`;
  return {
    nodes: stays ? [holder.name, ...standbys] : [],
    epoch: current.epoch,
    verdict: { ok: false, reason: needs.pin ? 'PinUnavailable' : 'NoEligibleNode', message },
  };
}

/** The placement of the control plane's address. The static pods on `nodes` choose its holder among themselves. */
export function followStaticPods(
  address: string,
  { reported, epoch, moveTo }: CurrentPlacement,
  nodes: string[],
): Placement {
  const message = `${address} does not move: it is the control plane's, whose static pods choose its node`;
  return {
    nodes: [...new Set([...(reported ? [reported.node] : []), ...nodes])].slice(0, 1 + STANDBYS),
    epoch,
    verdict: { ok: true, reason: 'Placed', message: "the control plane's static pods hold the address" },
    news: moveTo === undefined ? [] : [{ reason: 'MoveRefused', message }],
    moves: [],
  };
}

/** `load` is the number of addresses that a node is meant to hold. */
export function place(
  needs: Needs,
  current: CurrentPlacement,
  nodes: readonly Candidate[],
  load: (node: string) => number,
): Placement {
  const { reported, moveTo } = current;
  const [intended] = current.nodes;
  const holder = reported && reported.epoch >= current.epoch && intended ? reported.node : intended;
  const flawOf = judgeNodes(nodes, needs, holder ? [holder, ...current.nodes] : []);
  const named = (name: string | undefined): Candidate | undefined =>
    name === undefined ? undefined : nodes.find((node) => node.name === name);
  const isEligible = (name: string | undefined): boolean => [named(name)].some((node) => node && !flawOf(node));
  const address = needs.address.text;
  const explain = (name: string): string => {
    const node = named(name);
    return node ? describeFlaw(name, flawOf(node)!, [node], needs.address) : `${quote(name)} is not a node`;
  };
  const judgement = { nodes, flawOf, explain };

  const [news, moves]: [Finding[], Placement['moves']] = [[], []];
  if (holder && intended && holder !== intended) {
    const cause = `${intended} did not answer for it`;
    news.push({ reason: 'Failover', message: `${address} is on ${holder}, as ${cause}` });
    moves.push({ from: intended, to: holder, reason: 'Failover', cause });
  }
  if (moveTo !== undefined && !isEligible(moveTo)) {
    news.push({ reason: 'MoveRefused', message: `${address} does not move: ${explain(moveTo)}` });
  }

  const held = named(holder);
  // The first standby may have taken over from a failed holder already, and any other choice would be a second move.
  const successors = held && FAILURES.includes(flawOf(held)) ? current.nodes : [];
  const next = [moveTo, holder, ...successors].find(isEligible) ?? newHolder(needs, load, judgement);
  if (next === undefined) return { ...stranded(needs, held, current, judgement), news, moves };

  const isMoving = holder !== undefined && next !== holder;
  if (isMoving) {
    const asked: [Reason, string] = current.isRebalancing
      ? ['Rebalanced', `${next} is preferred or holds fewer`]
      : ['MoveRequested', 'it was asked to'];
    const [reason, cause] = next === moveTo ? asked : (['NodeIneligible', explain(holder)] as const);
    news.push({ reason, message: `${address} moves from ${holder} to ${next}, as ${cause}` });
    moves.push({ from: holder, to: next, reason, cause });
  }
  const verdict: Verdict = allExcluded(nodes)
    ? {
        ok: true,
        reason: 'AllNodesExcluded',
        message: `every node has the label ${Label.excludeNode}, so the label is ignored`,
      }
    : { ok: true, reason: 'Placed', message: 'an eligible node is assigned' };
  return { nodes: withStandbys(next, needs, judgement), epoch: current.epoch + Number(isMoving), verdict, news, moves };
}
