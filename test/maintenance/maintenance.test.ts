import { mkdtempSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect } from 'chai';
import { parse } from 'yaml';
import { expectIntact, openFlows } from '../e2e/backends.ts';
import { api, BOTH, lab, serve, useCluster } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { berth } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { helm } from '../lab/cluster/cluster.ts';
import { NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';

async function holdings() {
  const bindings = await api.list('binding');
  return NODES.map((node) => bindings.filter(({ status }) => status?.node === node).length);
}

async function serveThirty(annotations) {
  await inParallel(30, (index) => api.create('service', `web-${index}`, service(annotations)));
  for (let index = 0; index < 30; index++) await api.claimWith(`web-${index}`, 'Ready', 'Serving');
  return (await api.list('binding')).map(({ spec }) => spec.address);
}

async function succeed(...args) {
  const { code, stdout, stderr } = await berth([...args, '--yes']);
  expect(code, stdout + stderr).to.equal(0);
  return stdout;
}

async function setController(controller) {
  await helm(
    lab,
    ['upgrade', 'berth', 'config/chart', '--reuse-values', '--values=-', '--wait'],
    JSON.stringify({ controller }),
  );
  await until('a leader', async () => (await berth(['rebalance', '--dry-run'])).code === 0, 60_000);
}

describe('maintenance', () => {
  useCluster();
  beforeEach(() => afterwards(() => lab.kubectl('label', 'nodes', '--all', 'berth.dev/drained-')));

  it('of each node in turn breaks no connection to 30 direct Services, which end evenly spread', async () => {
    await setController({ rebalanceSeconds: 15 });
    afterwards(() => setController({ rebalanceSeconds: 300 }));
    const flows = await openFlows(await serveThirty({ forwarding: 'Auto' }), ['tcp', 'udp'], 3);
    const enough = new AbortController();
    afterwards(() => enough.abort());
    const traffic = (async () => {
      while (!enough.signal.aborted) await expectIntact(flows);
    })();
    for (const [index, node] of NODES.entries()) {
      expect(await succeed('drain', node))
        .to.match(new RegExp(`^${node} is drained\\. Its pods still serve default/.*kubectl drain ${node}`, 'm'))
        .and.not.to.match(/leaves .*default\/|safe to reboot/);
      expect((await holdings())[index]).to.equal(0);
      await succeed('undrain', node);
    }
    await until('an even spread', async () => expect(await holdings()).to.deep.equal([10, 10, 10]), 120_000);
    enough.abort();
    await traffic;
    await expectIntact(flows);
  }).timeout(600_000);

  it('leaves Services on kube-proxy to berth rebalance', async () => {
    await serveThirty({});
    for (const node of ['n1', 'n2']) await succeed('drain', node);
    for (const node of ['n1', 'n2']) await succeed('undrain', node);
    expect(await holdings()).to.deep.equal([0, 0, 30]);
    expect(await succeed('rebalance')).to.contain('Moved 20 of 30');
    expect(await holdings()).to.deep.equal([10, 10, 10]);
  });

  it("withdraws a node's routes, and sends them again", async () => {
    const frr = await routePool();
    const vips = await serve('web', { forwarding: 'Auto' }, BOTH);
    await routedTo(frr, vips);
    const flows = await openFlows(vips, ['tcp'], 10);
    expect(await succeed('drain', 'n1')).to.contain('loses its route through n1');
    await routedTo(frr, vips, ['n2', 'n3']);
    await expectIntact(flows);
    await succeed('undrain', 'n1');
    await routedTo(frr, vips);
    await expectIntact(flows);
  });

  it('goes as the manual says', async () => {
    await serve('web', {}, {}, 'n1');
    afterwards(() => lab.kubectl('delete', 'vippool', 'new', '--ignore-not-found'));
    const blocks = [...readFileSync('docs/operations.md', 'utf8').matchAll(/```sh\n([^]*?)```/g)].map(
      ([, block]) => block,
    );
    const folder = mkdtempSync(join(lab.folder, 'manual-'));
    const prelude = `set -e; cd ${folder}; berth() { echo y | node ${resolve('dist/berth.cjs')} "$@"; }`;
    for (const block of blocks) {
      // What a restore is for.
      if (block.includes('kubectl create -f')) await lab.kubectl('delete', 'service/web', 'vippool/new');
      await lab.on('client', ['bash', '-c', `${prelude}\n${block}`]);
    }
    await api.claimWith('web', 'Ready', 'Serving');
    expect(await api.vipsOf('web')).to.deep.equal(['192.0.2.170']);
    await until('an answer', () => accepts('192.0.2.170', 80));
  }).timeout(600_000);

  it('has a sample whose server is ready only with its ports, and knows them', async () => {
    const sample = parse(readFileSync('config/samples/game-deployment.yaml', 'utf8'));
    await lab.kubectl('apply', '-f', 'config/samples/game-deployment.yaml');
    afterwards(() => lab.kubectl('delete', 'deployment', sample.metadata.name, '--cascade=foreground'));
    await lab.kubectl('rollout', 'status', 'deployment/match', '--timeout=120s');
    const [{ metadata }] = await api.list('pod', 'app=match');
    const [{ address, port }] = JSON.parse(metadata.annotations['berth.dev/endpoints']);
    const greeting = () => lab.on('client', ['busybox', 'nc', '-w2', address, `${port}`]);
    await until('the greeting', async () => expect(await greeting()).to.contain(`"port":${port}`), 120_000);
  }).timeout(600_000);
});
