/** Decides who should hold an address. Nothing moves without a cause, and nothing moves back. */
import type { Verdict } from '../../api/conditions.ts';
import { Label } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { ringAfter } from '../../lib/rotation.ts';
import { allExcluded, type Candidate, describeFlaw, type Flaw, judgeNodes, type Needs } from './eligibility.ts';
import { bestOf, scoreOf } from './preference.ts';

const STANDBYS = 2;
/** The flaws with which a holder may have lost the address on the wire. */
export const FAILURES: (Flaw | undefined)[] = ['agent', 'guard', 'carrier', 'interface', 'outOfService', 'proxy'];

export interface CurrentPlacement {
  nodes: string[];
  epoch: number;
  /** What the real holder last reported. */
  reported?: { node: string; epoch: number };
  /** A planned move that somebody asked for. */
  moveTo?: string;
}

export interface Placement {
  nodes: string[];
  epoch: number;
  verdict: Verdict;
  /** Moves and refused moves, to be recorded as Events. */
  news: Finding[];
}

interface Judgement {
  flaws: Map<string, Flaw | undefined>;
  /** Why a node is not eligible. */
  explain: (node: string) => string;
}

/** The nodes after the holder, by name: all addresses of a holder share their standbys, so one heartbeat serves them all. */
function withStandbys(holder: string, eligible: Candidate[], needs: Needs): string[] {
  const scores = new Map(eligible.map((node) => [node.name, scoreOf(node, needs)]));
  const ring = ringAfter(holder, [...scores.keys()].sort());
  return [holder, ...ring.toSorted((a, b) => scores.get(b)! - scores.get(a)!).slice(0, STANDBYS)];
}

/** With no eligible node an address stays where it is, unless its pool forbids that. */
function stranded(
  needs: Needs,
  holder: string | undefined,
  current: CurrentPlacement,
  { flaws, explain }: Judgement,
): Omit<Placement, 'news'> {
  const stays = holder !== undefined && flaws.has(holder) && flaws.get(holder) !== 'selector';
  const failed = stays && !needs.pin && ['agent', 'guard', 'carrier'].includes(flaws.get(holder) ?? '');
  // If it is the API that lost the agents, the standbys are all still there.
  const standbys = failed ? current.nodes.filter((name) => name !== holder).slice(0, STANDBYS) : [];
  const causes = needs.pin ? explain(needs.pin) : someOf([...flaws.keys()].map(explain));
  const message = `no node may hold ${needs.address.text}: ${causes || 'the cluster has no nodes'}`;
  return {
    nodes: stays ? [holder, ...standbys] : [],
    epoch: current.epoch,
    verdict: { ok: false, reason: needs.pin ? 'PinUnavailable' : 'NoEligibleNode', message },
  };
}

/** The static pods on these nodes choose the holder among themselves. */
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
  const flaws = judgeNodes(nodes, needs, holder ? [holder, ...current.nodes] : []);
  const eligible = [...flaws].flatMap(([name, flaw]) => (flaw ? [] : name)).sort();
  const address = needs.address.text;
  const explain = (node: string): string =>
    flaws.has(node) ? describeFlaw(node, flaws.get(node)!, nodes, needs.address) : `${quote(node)} is not a node`;

  const news: Finding[] = [];
  if (holder !== intended) {
    news.push({ reason: 'Failover', message: `${address} is on ${holder}, as ${intended} did not answer for it` });
  }
  if (moveTo !== undefined && !eligible.includes(moveTo)) {
    news.push({ reason: 'MoveRefused', message: `${address} does not move: ${explain(moveTo)}` });
  }
  if (eligible.length === 0) return { ...stranded(needs, holder, current, { flaws, explain }), news };

  let next = [moveTo, holder].find((name) => name !== undefined && eligible.includes(name));
  // The first standby may have taken over from a failed holder already, and any other choice would be a second move.
  if (holder && FAILURES.includes(flaws.get(holder))) {
    next ??= current.nodes.find((name) => eligible.includes(name));
  }
  const candidates = nodes.filter(({ name }) => !flaws.get(name));
  next ??= bestOf(candidates, needs)
    .map(({ name }) => name)
    .sort()
    .reduce((best, name) => (load(name) < load(best) ? name : best));

  const moves = holder !== undefined && next !== holder;
  if (moves) {
    const why = next === moveTo ? 'it was asked to' : explain(holder);
    const message = `${address} moves from ${holder} to ${next}, as ${why}`;
    news.push({ reason: next === moveTo ? 'MoveRequested' : 'NodeIneligible', message });
  }
  const verdict: Verdict = allExcluded(nodes)
    ? {
        ok: true,
        reason: 'AllNodesExcluded',
        message: `every node has the label ${Label.excludeNode}, so the label is ignored`,
      }
    : { ok: true, reason: 'Placed', message: 'an eligible node is assigned' };
  return { nodes: withStandbys(next, candidates, needs), epoch: current.epoch + Number(moves), verdict, news };
}
