/** Classifies a node's changes by how many addresses they can affect. */
import { Label } from '../../api/names.ts';
import type { PoolSpec, Selector } from '../../api/pool.ts';
import { same } from '../../lib/same.ts';
import type { Candidate } from './candidate.ts';

/** The labels that Berth itself reads, whatever the pools select on. */
const OWN_LABELS: string[] = [Label.drained, Label.excludeNode];

export type NodeChange =
  /** Any address may be affected, as the node may have become eligible for it. */
  | { is: 'general' }
  /** The node's health has only got worse, which affects only the addresses that use it. */
  | { is: 'failure' }
  | { is: 'labels'; keys: string[] };

const HEALTH_FIELDS = [
  'agent',
  'isSilent',
  'isCutOff',
  'proxy',
  'lastChoice',
  'outOfService',
  'networkUnavailable',
  'shuttingDown',
];
const NO_HEALTH = Object.fromEntries(HEALTH_FIELDS.map((field) => [field, undefined]));

/** One flag for each aspect of a node's health, true if it is good. */
const healthOf = (node: Candidate): boolean[] => [
  node.agent === 'live',
  node.agent !== 'gone',
  !node.isSilent,
  !!node.proxy,
  !node.lastChoice,
  !node.outOfService,
  !node.networkUnavailable,
  !node.shuttingDown,
  ...(node.sessions ?? []).map(({ state }) => state === 'Established'),
];

/** A node without its health and its labels. */
const setupOf = (node: Candidate): object => ({
  ...node,
  ...NO_HEALTH,
  labels: undefined,
  sessions: node.sessions?.map(({ peer, families }) => [peer, families]),
});

export function changeOf(now: Candidate | undefined, before: Candidate | undefined): NodeChange {
  if (!now || !before || !same(setupOf(now), setupOf(before))) return { is: 'general' };
  const keys = Object.keys({ ...now.labels, ...before.labels }).filter((key) => now.labels[key] !== before.labels[key]);
  const [health, earlier] = [healthOf(now), healthOf(before)];
  if (keys.length === 0)
    return { is: health.some((isWell, index) => isWell && !earlier[index]) ? 'general' : 'failure' };
  return same(health, earlier) && !keys.some((key) => OWN_LABELS.includes(key))
    ? { is: 'labels', keys }
    : { is: 'general' };
}

export const selectsOn = (selector: Selector | undefined, keys: string[]): boolean =>
  keys.some(
    (key) =>
      Object.hasOwn(selector?.matchLabels ?? {}, key) || selector?.matchExpressions?.some((test) => test.key === key),
  );

export const poolSelectsOn = ({ nodeSelector, preferredNodes = [], bgp = [] }: PoolSpec, keys: string[]): boolean =>
  [nodeSelector, ...preferredNodes.map(({ selector }) => selector), ...bgp.map((each) => each.nodeSelector)].some(
    (selector) => selectsOn(selector, keys),
  );
