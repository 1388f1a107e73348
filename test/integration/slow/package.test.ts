import { cpSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import manifest from '../../../package.json' with { type: 'json' };
import { addressesOn } from '../../lab/cluster/network.ts';
import { run, until } from '../../lab/shell.ts';
import { api, lab, serviceAt, stopControllers, useController } from '../fixture.ts';

/** The lab has no way out, so npm runs on the network of the process that started the tests. */
const npm = (cwd, ...args) => run(['nsenter', `--net=/proc/${process.ppid}/ns/net`, 'npm', ...args], { cwd });

describe('the package, installed with npm install --global', () => {
  useController(['192.0.2.100']);
  const source = join(lab.folder, 'source');
  const pids = [];

  before(async () => {
    const files = (
      await run(['git', '-c', 'safe.directory=*', 'ls-files', '--cached', '--others', '--exclude-standard'])
    ).split('\n');
    for (const file of files.filter(existsSync)) cpSync(file, join(source, file));
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
    for (const args of [['init'], ['add', '.'], ['commit', '--message=copy']])
      await run(['git', ...identity, ...args], { cwd: source });
  });
  after(() => pids.forEach((pid) => process.kill(pid, 'SIGKILL')));

  /** Each takes a fresh clone, and returns what npm is to install and where it is to run. */
  const ORIGINS = {
    'a git URL': async (clone) => [`git+file://${clone}`, lab.folder],
    'a fresh clone': async (clone) => ['.', clone],
    'the tarball that npm pack makes in a fresh clone': async (clone) => {
      const tarball = await npm(clone, 'pack', '--silent', `--pack-destination=${lab.folder}`);
      rmSync(clone, { recursive: true });
      return [`./${tarball}`, lab.folder];
    },
  };

  for (const [index, [title, originIn]] of Object.entries(ORIGINS).entries()) {
    it(`runs a controller and an agent from ${title}, and both end cleanly`, async () => {
      const [clone, folder] = ['clone', 'prefix'].map((name) => join(lab.folder, `${name}-${index}`));
      await run(['git', 'clone', source, clone]);
      const [origin, cwd] = await originIn(clone);
      await npm(cwd, 'install', '--global', `--prefix=${folder}`, origin);
      expect(await run([join(folder, 'bin/kubectl-berth'), '--version'])).to.equal(manifest.version);

      await stopControllers();
      await api.create('node', 'cp');
      const berth = join(folder, 'bin/berth');
      const agentFlags = [
        '--kubeconfig=agent.kubeconfig',
        '--node-name=cp',
        `--state-dir=${folder}/state`,
        '--health-port=8082',
      ];
      pids.push(
        lab.start(`packed-controller-${index}`, 'cp', [
          berth,
          'controller',
          '--kubeconfig=controller.kubeconfig',
          '--health-port=8081',
        ]),
      );
      pids.push(lab.start(`packed-agent-${index}`, 'cp', [berth, 'agent', ...agentFlags]));
      await serviceAt('web', '192.0.2.100');
      await api.heldBy('192.0.2.100', 'cp');
      expect(await addressesOn(lab, 'cp')).to.include('192.0.2.100');
      for (const port of [8081, 8082]) expect((await fetch(`http://192.0.2.10:${port}/readyz`)).status).to.equal(200);
      await api.delete('service', 'web');
      await until('the address to go', async () => !(await addressesOn(lab, 'cp')).includes('192.0.2.100'));

      for (const pid of pids) process.kill(pid, 'SIGTERM');
      await until('both to end', async () => !(await lab.pidsOn('cp')).some((pid) => pids.includes(pid)));
      pids.length = 0;
      expect((await api.get('lease', 'kube-system/berth-controller')).spec.holderIdentity).to.equal(undefined);
      for (const role of ['controller', 'agent']) {
        const last = lab
          .logOf(`packed-${role}-${index}`)
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line));
        expect(last.map(({ message }) => message)).to.include('stopping');
      }
      await api.delete('lease', 'berth-system/berth-agent-cp');
      await api.delete('berthNode', 'cp');
    });
  }
});
