/** Sorts the changes of a node by how many addresses they can concern. */
import { Label } from '../../api/names.ts';
import type { PoolSpec, Selector } from '../../api/pool.ts';
import { same } from '../../lib/same.ts';
import type { Candidate } from './candidate.ts';

/** Berth itself reads these, whatever the pools select on. */
const OWN_LABELS: string[] = [Label.drained, Label.excludeNode];

export type NodeChange =
  /** Any address may be concerned, as the node may have become a choice for it. */
  | { is: 'general' }
  /** The node has only got worse, which matters just where it is in use. */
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

/** Each is true where the node is well. */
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

/** All of a node but its health and its labels. */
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
