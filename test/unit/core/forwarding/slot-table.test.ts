import { expect } from 'chai';
import fc from 'fast-check';
import { MOST_HOLDERS, planTable } from '../../../../operator/core/forwarding/slot-table.ts';
import { follow, holdersOf, tableFor, View } from './cluster-of-searches.ts';

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 60) };
const check = (...args) => fc.assert(fc.property(...args), RUNS);

const pod = fc.record({ number: fc.nat(59), state: fc.constantFrom('Ready', 'Ready', 'Ready', 'Terminating') });
/** Some of 60 pods, which are on 20 nodes. At least one is ready. */
const pods = fc
  .uniqueArray(pod, { selector: ({ number }) => number, minLength: 1, maxLength: 40, size: 'max' })
  .map((all) =>
    all.map(({ number, state }, index) => ({
      id: `${number}`,
      node: `n${number % 20}`,
      state: index ? state : 'Ready',
    })),
  );
const history = fc.array(pods, { minLength: 2, maxLength: 5 });
const hashes = Array.from({ length: 64 }, (_, index) => (index + 0.5) / 64);

function tablesOf(steps) {
  const tables = [];
  for (const step of steps) tables.push(tableFor(step, tables.at(-1)));
  return tables;
}

const sharesOf = (names) => {
  const shares = new Map();
  for (const name of names) shares.set(name, (shares.get(name) ?? 0) + 1 / names.length);
  return shares;
};
const fairSharesOf = (step) => sharesOf(step.flatMap(({ node, state }) => (state === 'Ready' ? node : [])));
const ownersOf = (table) => holdersOf(table).map(([owner]) => owner);
/** Where a packet ends up, if all nodes have this view and only `node` has its flow. */
const lastNodeOf = (view, { hash, sought, node }) =>
  follow(
    hash,
    sought,
    () => view,
    (at) => at === node,
  ).path.at(-1);
const takersIn = (view) =>
  sharesOf(Array.from({ length: 256 }, (_, slot) => view.hop('entry', 'connection', 'entry', slot / 256)));
const onePodEach = (count, generation = 0) =>
  Array.from({ length: count }, (_, index) => ({ id: `${generation}-${index}`, node: `n${index}`, state: 'Ready' }));

describe("a direct Service's table", () => {
  it('gives every ready pod an equal share, within an eighth', () => {
    check(history, (steps) => {
      const [fair, shares] = [fairSharesOf(steps.at(-1)), sharesOf(ownersOf(tablesOf(steps).at(-1)))];
      expect([...shares.keys()]).to.have.members([...fair.keys()]);
      for (const [node, share] of fair) expect(shares.get(node)).to.be.closeTo(share, share / 8);
    });
  });

  it('moves no more slots than the new shares need, and none if nothing has changed', () => {
    check(history, (steps) => {
      const [before, after] = tablesOf(steps).slice(-2);
      const [old, fresh] = [before, after].map(ownersOf);
      const moved = fresh.filter((owner, slot) => owner !== old[Math.floor((slot * old.length) / fresh.length)]);
      const gains = [...sharesOf(fresh)].map(([node, share]) => Math.max(0, share - (sharesOf(old).get(node) ?? 0)));
      expect(moved.length / fresh.length).to.be.closeTo(
        gains.reduce((sum, gain) => sum + gain),
        1e-9,
      );
      expect(tableFor(steps.at(-1), after)).to.deep.equal(after);
    });
  });

  it('forgets an earlier owner once the pods that it had are gone, although it has others', () => {
    const [old, fresh] = [onePodEach(8), onePodEach(8, 1)];
    const grown = tablesOf([old.slice(0, 2), old]).at(-1);
    expect(Math.max(...holdersOf(grown).map(({ length }) => length))).to.equal(2);
    expect(Math.max(...holdersOf(tableFor(fresh, grown)).map(({ length }) => length))).to.equal(1);
  });

  it('keeps a node whose pod has left the endpoints for as long as that runs', () => {
    const [blue, green] = [
      { id: 'blue', node: 'n1' },
      { id: 'green', node: 'n2', state: 'Ready' },
    ];
    const tables = tablesOf([[{ ...blue, state: 'Ready' }], [{ ...blue, state: 'Unselected' }, green], [green]]);
    expect(tables.map((table) => holdersOf(table)[0])).to.deep.equal([['n1'], ['n2', 'n1'], ['n2']]);
  });

  it('takes over the nodes that had connections before there was a table', () => {
    const nodes = onePodEach(3).map(({ id, node }) => ({ name: node, weight: 1, pods: [id] }));
    for (const holders of holdersOf(planTable(nodes, { inherits: true })))
      expect(holders).to.have.members(['n0', 'n1', 'n2']);
  });

  it('keeps its bound on holders, at the cost of equal shares', () => {
    const steps = Array.from({ length: 30 }, (_, step) =>
      onePodEach(step + 1).map((each, index) => ({ ...each, state: index === step ? 'Ready' : 'Terminating' })),
    );
    for (const table of tablesOf(steps))
      for (const { length } of holdersOf(table)) expect(length).to.be.at.most(MOST_HOLDERS.ever);
  });
});

describe('the search for a flow', () => {
  const views = fc.tuple(history, fc.func(fc.nat()), fc.func(fc.subarray(['n0', 'n1', 'n2', 'n3'])));

  it('forms no loop and takes at most 16 hand-overs, whatever each node believes', () => {
    check(views, fc.constantFrom('connection', 'session'), ([steps, pick, downAt], sought) => {
      const [tables, known] = [tablesOf(steps), new Map()];
      const some = (list, ...key) => list[pick(...key) % list.length];
      const viewOf = (node) =>
        known.get(node) ??
        known
          .set(
            node,
            new View(
              some(steps, node),
              some(tables, node, 'table'),
              downAt(node).filter((name) => name !== node),
            ),
          )
          .get(node);
      for (const hash of hashes) {
        const { path } = follow(hash, sought, viewOf, () => false);
        expect(path.length).to.be.at.most(16);
        // All but the entry's step, the guess and the two at the end.
        const sweep = path.slice(2, -2);
        expect(sweep).to.deep.equal([...new Set(sweep)].sort());
      }
    });
  });

  it('reaches a ready node in one hand-over, also with no controller and with dead nodes', () => {
    check(views, ([steps, , downAt]) => {
      const down = downAt().filter((name) => name !== steps.at(-1)[0].node);
      const view = new View(steps.at(-1), tablesOf(steps)[0], down);
      for (const hash of hashes) {
        const { path } = follow(
          hash,
          'connection',
          () => view,
          (node) => view.ready.has(node) && !down.includes(node),
        );
        expect(path).to.have.length(1);
      }
    });
  });

  it('finds the flows that began while the table was ahead of the endpoints, however the Service grows later', () => {
    let [table, before, drawn] = [tableFor(onePodEach(3)), onePodEach(3), 0];
    const flows = [];
    for (const pods of [6, 9, 19, 38, 70, 200].map((count) => onePodEach(count))) {
      const settled = new View(before, table);
      table = tableFor(pods, table);
      const [lagging, view] = [settled.hearing(before, table).hearing(before, table), new View(pods, table)];
      for (let count = 0; count < 200; count++) {
        const [hash, sought] = [(++drawn * Math.SQRT2) % 1, count % 2 ? 'session' : 'connection'];
        flows.push({ hash, sought, node: lagging.hop('entry', sought, 'entry', hash) });
      }
      const isLost = (flow) => lastNodeOf(view, flow) !== flow.node;
      expect(flows.filter(isLost).length, `lost on ${pods.length} nodes`).to.equal(0);
      before = pods;
    }
  });

  it('finds the flows that began while the endpoints were ahead of the table', () => {
    check(history, (steps) => {
      const [before, table] = tablesOf(steps).slice(-2);
      const [leading, view] = [before, table].map((each) => new View(steps.at(-1), each));
      for (const hash of hashes) {
        for (const sought of ['connection', 'session']) {
          const node = leading.hop('entry', sought, 'entry', hash);
          expect(lastNodeOf(view, { hash, sought, node })).to.equal(node);
        }
      }
    });
  });

  it('spreads the slots of an owner whose pod has gone over all others, and not over their earlier owner', () => {
    const pods = onePodEach(4);
    const [first, table] = tablesOf([pods.slice(0, 1), pods]);
    const [early, left] = [pods.slice(0, 1), pods.slice(0, 3)];
    const watching = new View(early, first).hearing(early, table).hearing(pods, table).hearing(left, table);
    for (const view of [watching, new View(left, table)]) {
      expect([...takersIn(view).keys()]).to.have.members(['n0', 'n1', 'n2']);
      for (const share of takersIn(view).values()) expect(share).to.be.closeTo(1 / 3, 0.06);
    }
  });

  it('gives a new pod on a new node its turn in a rolling update with no controller', () => {
    const [n0, n1, n2] = onePodEach(3);
    const table = tablesOf([[n0], [n0, n1]]).at(-1);
    const view = new View([n0, n1], table).hearing([n0, n1, n2], table).hearing([n0, n2], table);
    expect([...takersIn(view).keys()]).to.have.members(['n0', 'n2']);
  });

  it('loses no flow while a Service grows from 3 nodes to 1,000, rolls and shrinks', () => {
    let [table, flows, drawn] = [undefined, [], 0];
    const orphanHops = [];
    function step(now) {
      table = tableFor(now, table);
      const [view, running] = [new View(now, table), new Set(now.map(({ id }) => id))];
      const readyOn = new Map(now.flatMap(({ id, node, state }) => (state === 'Ready' ? [[node, id]] : [])));
      flows = flows.filter((flow) => running.has(flow.pod));
      for (const { hash, sought, node } of flows) expect(lastNodeOf(view, { hash, sought, node })).to.equal(node);
      for (let count = 0; count < 40; count++) {
        const [hash, sought] = [(++drawn * Math.SQRT2) % 1, count % 2 ? 'session' : 'connection'];
        const { path, isTaken } = follow(
          hash,
          sought,
          () => view,
          () => false,
        );
        expect([isTaken, path.at(-1)], 'where a search ends').to.deep.equal([true, path[0]]);
        if (sought === 'connection') orphanHops.push(path.length);
        flows.push({ hash, sought, node: path[0], pod: readyOn.get(path[0]) });
      }
      return [...sharesOf(ownersOf(table)).values()];
    }

    for (let count = 3; count < 1000; count = Math.ceil(count * 1.2)) step(onePodEach(count));
    for (const share of step(onePodEach(1000))) expect(share).to.be.closeTo(0.001, 0.001 / 8);
    const [old, fresh] = [onePodEach(1000), onePodEach(1000, 1)];
    const ending = (some) => some.map((each) => ({ ...each, state: 'Terminating' }));
    for (let done = 0; done < 1000; done += 200) {
      const rest = [...old.slice(done + 200), ...fresh.slice(0, done)];
      step([...rest, ...ending(old.slice(done, done + 200))]);
      step([...rest, ...ending(old.slice(done, done + 200)), ...fresh.slice(done, done + 200)]);
    }
    for (const count of [1000, 300, 30]) step([...fresh.slice(0, count), ...ending(fresh.slice(count))]);
    expect(flows.length).to.be.above(200);
    expect(Math.max(...orphanHops)).to.be.at.most(16);
    expect(orphanHops.reduce((sum, hops) => sum + hops) / orphanHops.length).to.be.within(7, 10);
  });
});
