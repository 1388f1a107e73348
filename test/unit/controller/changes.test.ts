import { expect } from 'chai';
import { onPlanInputChange } from '../../../operator/controller/plan/inputs.ts';
import { plan, put, putBinding, report, startContext, VIP } from './fixture.ts';

const labelled = (labels) => (cluster) => put(cluster.nodes, 'n4', { metadata: { labels } });

describe("a node's change", () => {
  for (const [title, change, expected] of [
    ['of a label that nothing selects on concerns no claim', labelled({ team: 'a' }), []],
    ["of a label that a pool selects on concerns that pool's claims", labelled({ rack: 'a' }), ['default/web']],
    ['of a label that Berth reads concerns all', labelled({ 'berth.dev/drained': '' }), ['all']],
    ['for the worse concerns no claim that does without the node', (cluster) => cluster.registry.markGone('n4'), []],
    [
      "for the worse concerns the claims on the node's addresses",
      (cluster) => cluster.registry.markGone('n2'),
      ['default/web'],
    ],
    ['for the better concerns all', (cluster) => (cluster.registry.markGone('n4'), report(cluster, 'n4')), ['all']],
    ['that only acknowledges concerns no claim', (cluster) => report(cluster, 'n1', { applied: 99n }), []],
  ]) {
    it(title, () => {
      const preferredNodes = [{ weight: 1, selector: { matchLabels: { rack: 'a' } } }];
      const context = startContext({ addresses: [VIP], preferredNodes });
      const [{ cluster }, concerned] = [context, new Set()];
      put(cluster.nodes, 'n4');
      report(cluster, 'n4');
      plan(context, 'default/web', { spec: {} });
      putBinding(cluster);
      onPlanInputChange(cluster, (keys) => keys.forEach((key) => concerned.add(key)));
      cluster.onInventoryChange(() => concerned.add('all'));
      change(cluster);
      expect([...concerned]).to.deep.equal(expected);
    });
  }
});
