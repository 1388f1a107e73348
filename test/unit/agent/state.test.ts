import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { DesiredState } from '../../../operator/agent/state/desired-state.ts';
import { SavedState } from '../../../operator/agent/state/saved-state.ts';
import { same } from '../../../operator/lib/same.ts';

const LINK = { name: 'eth0', mac: '02:00:00:00:00:02', carrier: true, addresses: ['192.0.2.12/24'], gateways: [] };
const leaseOf = (node) => ({
  metadata: {
    name: `berth-agent-${node}`,
    labels: { 'berth.dev/agent': 'true' },
    annotations: { 'berth.dev/report': JSON.stringify({ links: [LINK], applied: '1', proxy: true }) },
  },
});
const FIRST_RELEASE_VIEW = {
  bindings: [
    {
      metadata: { name: '2001-0db8-0000-0000-0000-0000-0000-0100', uid: 'one' },
      spec: { address: '2001:db8::100', prefixLength: 128, nodes: ['n2', 'n1'], epoch: 3 },
      status: { epoch: 3 },
    },
  ],
  claims: [
    {
      metadata: { namespace: 'default', name: 'web' },
      status: { addresses: [{ address: '2001:db8::100' }], listeners: [{ name: 'a', protocol: 'TCP', port: 80 }] },
    },
  ],
  leases: ['n1', 'n2'].map(leaseOf),
};
const plain = (contents) => Object.values(contents).map((map) => Object.fromEntries(map));

describe("an agent's state", () => {
  let folder, saved, state;
  const save = () => saved.saveView(state.takeChanges(), state);
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'berth-'));
    writeFileSync(join(folder, 'view.json'), JSON.stringify({ format: 1, data: FIRST_RELEASE_VIEW }));
    writeFileSync(join(folder, 'epochs.json'), JSON.stringify({ format: 1, data: { one: 3 } }));
    [saved, state] = [new SavedState(folder), new DesiredState()];
    state.replace(saved.loadView('n1'));
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  it("has the pods with egress that the second release's view lists in a claim", async () => {
    const egress = { to: ['198.51.100.0/24'], inside: ['10.244.0.0/16'], nodes: [{ name: 'n1', pods: ['fd00::5'] }] };
    state.set('claims', 'default/web', { addresses: [{ address: '2001:db8::100' }], egress });
    await save();
    const view = new SavedState(folder).loadView('n1');
    const selected = [{ addresses: ['fd00::5'], to: egress.to, from: [{ address: '2001:db8::100' }] }];
    expect([...view.egress.values()]).to.deep.equal([{ selected, others: [] }]);
    expect(view.vips.get('2001:db8::100').inside).to.deep.equal(egress.inside);
    expect(new SavedState(folder).loadView('n2').egress.size).to.equal(0);
  });

  it('has a suspended address released, whatever its source says meanwhile', () => {
    const key = '2001:db8::100';
    const moved = { ...state.contents.vips.get(key), nodes: ['n1'] };
    state.suspend(key, true);
    state.set('vips', key, moved);
    expect(state.contents.vips.get(key)).to.deep.include({ released: true, nodes: [] });
    state.suspend(key, false);
    expect(state.contents.vips.get(key)).to.equal(moved);
  });

  it("is read from the first release's files, which go once it is saved anew", async () => {
    const { vips, claims, peers } = state.contents;
    expect(vips.get('2001:db8::100')).to.deep.include({ id: 'one', nodes: ['n2', 'n1'], epoch: 3, isHeld: true });
    expect([claims.get('default/web').listeners[0].port, [...peers.keys()]]).to.deep.equal([80, ['n2']]);
    await Promise.all([save(), saved.saveEpochs(new Map(), saved.loadEpochs())]);
    expect(['view.json', 'epochs.json'].filter((name) => existsSync(join(folder, name)))).to.deep.equal([]);

    state.set('claims', 'default/web', undefined);
    await save();
    const next = new SavedState(folder);
    expect(same(plain(next.loadView('n1')), plain(state.contents))).to.equal(true);
    expect([...next.loadEpochs()]).to.deep.equal([['one', 3]]);
  });

  it('has as changes only the keys whose values differ', () => {
    state.takeChanges();
    const view = saved.loadView('n1');
    view.peers.clear();
    state.replace(view);
    const { vips, claims, peers } = state.takeChanges();
    expect([vips, claims, peers].map((map) => [...map])).to.deep.equal([[], [], [['n2', undefined]]]);
  });
});
