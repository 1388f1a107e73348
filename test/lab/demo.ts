import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { bootCluster } from './cluster/cluster.ts';
import { Lab } from './lab.ts';
import { step, until } from './shell.ts';

/** A script that runs any command on the client host, with kubectl, Helm and `berth` at hand. */
function writeWrapper(lab: Lab): string {
  const [wrapper, bin] = [join(lab.folder, 'client'), join(lab.folder, 'bin')];
  mkdirSync(bin);
  for (const name of ['berth', 'kubectl-berth']) symlinkSync(resolve('dist/berth.cjs'), join(bin, name));

  const exports = `export KUBECONFIG=${lab.kubeconfig} PATH="${bin}:${process.env.PATH}"`;
  writeFileSync(wrapper, `#!/bin/sh\n${exports}\nexec ${lab.via('client', ['"$@"']).join(' ')}\n`, { mode: 0o755 });
  return wrapper;
}

export async function demo(): Promise<void> {
  const lab = new Lab('demo');
  await bootCluster(lab);
  await step('Applying config/samples/pool.yaml and config/samples/web.yaml', async () => {
    await lab.kubectl('apply', '-f', 'config/samples/pool.yaml', '-f', 'config/samples/web.yaml');
    await lab.kubectl('rollout', 'status', 'deployment/web', '--timeout=180s');
    await until('the claim', () => lab.kubectl('wait', '--for=condition=Ready', 'loadbalancerclaim/web'));
  });
  const vip = await lab.kubectl('get', 'service', 'web', '--output=jsonpath={.status.loadBalancer.ingress[0].ip}');
  const page = await until('the page', () => lab.wget('client', `http://${vip}/`, { timeoutMs: 2000 }));
  console.log(`\nFrom the client host, through the VIP:\n$ wget -qO- http://${vip}/\n${page}`);

  await lab.on('client', ['node_modules/.bin/tsx', 'test/lab/demo-failover.ts'], {
    show: true,
    env: { BERTH_LAB: lab.name },
  });
  console.log(`\nThe cluster stays up until \`make down\`. Run any command on its client host like this:`);
  console.log(`  sudo ${writeWrapper(lab)} kubectl berth doctor`);
}
