import { cpSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { addressesOn } from '../lab/network.ts';
import { run, until } from '../lab/shell.ts';
import { api, lab, serviceAt, stopControllers, useController } from './fixture.ts';

/** The lab has no way out, so npm runs on the network of the process that started the tests. */
const npm = (cwd, ...args) => run(['nsenter', `--net=/proc/${process.ppid}/ns/net`, 'npm', ...args], { cwd });

describe('the package, installed outside the checkout', () => {
  useController(['192.0.2.100']);
  const source = join(lab.folder, 'source');
  const pids = [];

  before(async () => {
    const files = (
      await run(['git', '-c', 'safe.directory=*', 'ls-files', '--cached', '--others', '--exclude-standard'])
    ).split('\n');
    for (const file of files) cpSync(file, join(source, file));
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
    for (const args of [['init'], ['add', '.'], ['commit', '--message=copy']])
      await run(['git', ...identity, ...args], { cwd: source });
  });
  after(() => pids.forEach((pid) => process.kill(pid, 'SIGKILL')));

  const ORIGINS = {
    'npm pack': async (folder) => {
      await npm('.', 'pack', `--pack-destination=${folder}`);
      return `./${readdirSync(folder).find((name) => name.endsWith('.tgz'))}`;
    },
    'a git URL': async () => `git+file://${source}`,
  };

  for (const [index, [title, originIn]] of Object.entries(ORIGINS).entries()) {
    it(`runs a controller and an agent from ${title}, and both end cleanly`, async () => {
      const folder = join(lab.folder, `installed-${index}`);
      mkdirSync(folder);
      writeFileSync(join(folder, 'package.json'), '{}');
      await npm(folder, 'install', await originIn(folder));

      await stopControllers();
      await api.create('node', 'cp');
      const berth = join(folder, 'node_modules/.bin/berth');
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
    });
  }
});
