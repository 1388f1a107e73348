// A model of the nodes of one direct Service. It follows a packet as the rules in search-rules.ts do, with the real maps.
import { awaitedOwners } from '../../../../operator/core/forwarding/awaited-owners.ts';
import { Search, SEARCH_HOP_LIMITS } from '../../../../operator/core/forwarding/search.ts';
import { planTable } from '../../../../operator/core/forwarding/slot-table.ts';

/** A pod is `{ id, node, state }`, where the state is Ready, Terminating or Unselected. */
export function tableFor(pods, before) {
  const nodes = new Map();
  for (const { id, node: name, state } of pods.filter((pod) => pod.state !== 'Unselected')) {
    const node = nodes.get(name) ?? nodes.set(name, { name, weight: 0, pods: [] }).get(name);
    node.pods.push(id);
    node.weight += Number(state === 'Ready');
  }
  const running = new Set(pods.map(({ id }) => id));
  return planTable([...nodes.values()], { before, hasEnded: (_, pod) => !running.has(pod) });
}

/** The nodes that hold each slot, the owner first. */
export const holdersOf = ({ slots, holders, ranges }) =>
  ranges.flatMap(([first, ...listed], index) =>
    Array.from({ length: (ranges[index + 1]?.[0] ?? slots) - first }, () => listed.map((each) => holders[each].node)),
  );

/** What a node knows. A hash is a number from 0 up to 1. */
export class View {
  #searches = {};
  #ranges = [];
  #joined;

  constructor(pods, table, down = [], before) {
    const endpoints = pods.filter(({ state }) => state !== 'Unselected');
    const backends = endpoints.map(({ node, state }) => ({ node, state: state === 'Ready' ? undefined : state }));
    this.#joined = { table, awaitedOwners: awaitedOwners({ table, backends }, before) };
    const serving = new Set(endpoints.map(({ id }) => id));
    this.ready = new Set(pods.flatMap(({ node, state }) => (state === 'Ready' ? node : [])));
    const names = new Set([...endpoints, ...table.holders].map(({ node }) => node));
    this.nodes = [...names].map((name) => ({
      name,
      isReady: this.ready.has(name),
      isDown: down.includes(name),
      isAwaited: this.#joined.awaitedOwners?.includes(name),
    }));
    const namesOf = (listed) => listed.map((index) => table.holders[index].node);
    const ranges = table.ranges.map(([first, ...listed]) => ({
      first,
      holders: namesOf(listed),
      serving: namesOf(listed.filter((index) => table.holders[index].pods.some((pod) => serving.has(pod)))),
    }));
    this.table = { slots: table.slots, ranges };
  }

  /** The node's next view, once it has heard of these pods and this table. */
  hearing(pods, table) {
    return new View(pods, table, [], this.#joined);
  }

  hop(self, sought, step, hash) {
    const slot = Math.floor(hash * this.table.slots);
    const search = (this.#searches[sought] ??= new Search({ nodes: this.nodes, table: this.table }, sought));
    const range = (this.#ranges[slot] ??= this.table.ranges.findLast(({ first }) => first <= slot));
    const node = search.stepsAt(slot, range, self)[step];
    return node === self ? undefined : node;
  }
}

/** The nodes that a packet is handed to. `keeps` tells whether a node keeps it, and `isTaken` if the last begins a flow. */
export function follow(hash, sought, viewOf, keeps) {
  const { first, last } = SEARCH_HOP_LIMITS;
  const path = [];
  let [at, limit] = ['entry', 64];
  const send = (step, sentWith = limit) => {
    const node = viewOf(at).hop(at, sought, step, hash);
    if (node) [at, limit] = [path[path.push(node) - 1], sentWith - 1];
    return !!node;
  };
  send('entry');
  while (!keeps(at) && path.length < 100) {
    if (limit < 128) limit = first + 1;
    if (limit === last && !viewOf(at).ready.has(at) && send('end')) continue;
    if (limit <= last) return { path, isTaken: viewOf(at).ready.has(at) };
    if (limit === first + 1 && send('guess')) continue;
    limit = Math.min(limit, first);
    if ((limit === first && send('start')) || (limit > last + 1 && send('next')) || send('end', last + 1)) continue;
    return { path, isTaken: true };
  }
  return { path };
}
