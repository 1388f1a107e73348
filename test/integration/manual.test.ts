import { readdirSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { parseAllDocuments } from 'yaml';
import { helm } from '../lab/cluster/cluster.ts';
import { lab, useController, useStandIns } from './fixture.ts';

/** Other projects' kinds, of which only the metadata is checked. */
const FOREIGN = [
  ['game.kruise.io', 'v1alpha1', 'GameServerSet'],
  ['agones.dev', 'v1', 'Fleet'],
  ['allocation.agones.dev', 'v1', 'GameServerAllocation'],
  ['gateway.networking.k8s.io', 'v1', 'Gateway'],
  ['gateway.networking.k8s.io', 'v1', 'TCPRoute'],
  ['monitoring.coreos.com', 'v1', 'PodMonitor'],
  ['monitoring.coreos.com', 'v1', 'PrometheusRule'],
];

const read = (path) => readFileSync(path, 'utf8');
const dryRun = (input) => lab.apply(input, '--dry-run=server', '--validate=strict');

/** A block with no apiVersion holds the chart's values. kubeadm's settings reach an API server only inside a ConfigMap. */
function manifestsOf(block) {
  const { apiVersion } = parseAllDocuments(block)[0].toJS();
  if (!apiVersion) return helm(lab, ['template', 'berth', 'config/chart', '--values=-'], block);
  if (!apiVersion.startsWith('kubeadm.')) return block;
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'kubeadm-config' },
    data: { ClusterConfiguration: block },
  });
}

describe('the manual', () => {
  useController([]);
  useStandIns(FOREIGN);

  it('has only samples that an API server takes', async () => {
    for (const name of readdirSync('config/samples'))
      expect(await dryRun(read(`config/samples/${name}`)), name).to.contain('server dry run');
  });

  it('has only YAML blocks that an API server takes, as they are or as values of the chart', async () => {
    const pages = ['README.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((name) => `docs/${name}`)];
    const blocks = pages.flatMap((page) => [...read(page).matchAll(/```ya?ml\n([^]*?)```/g)].map(([, block]) => block));
    expect(blocks.length).to.be.above(8);
    for (const block of blocks) {
      expect(await dryRun(await manifestsOf(block)), block).to.contain('server dry run');
    }
  });
});
