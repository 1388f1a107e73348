import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bootCluster } from './cluster.ts';
import { Lab } from './lab.ts';
import { run, step, until } from './shell.ts';

export async function demo(): Promise<void> {
  const lab = new Lab('demo');
  await bootCluster(lab);
  await step('Applying config/samples/pool.yaml and config/samples/web.yaml', async () => {
    await lab.kubectl('apply', '-f', 'config/samples/pool.yaml', '-f', 'config/samples/web.yaml');
    await until('the claim', () => lab.kubectl('wait', '--for=condition=Ready', 'loadbalancerclaim/web'));
  });
  console.log(
    `\n$ kubectl get loadbalancerclaims,vipbindings\n${await lab.kubectl('get', 'loadbalancerclaims,vipbindings')}`,
  );

  const wrapper = join(lab.folder, 'client');
  const kubectlFolder = join(await run(['sh', '-c', 'command -v kubectl']), '..');
  writeFileSync(
    wrapper,
    `#!/bin/sh\nexport KUBECONFIG=${lab.kubeconfig} PATH=$PATH:${kubectlFolder}\nexec ${lab.via('client', ['"$@"']).join(' ')}\n`,
  );
  chmodSync(wrapper, 0o755);
  console.log(`\nThe cluster stays up until \`make down\`. Run any command on its client host like this:`);
  console.log(`  sudo ${wrapper} kubectl get services`);

  const vip = await lab.kubectl('get', 'service', 'web', '--output=jsonpath={.status.loadBalancer.ingress[0].ip}');
  const page = await until('the page', () =>
    lab.on('client', ['busybox', 'wget', '-Y', 'off', '-qO-', `http://${vip}/`], { timeoutMs: 2000 }),
  );
  console.log(`\nFrom the client host, through the VIP:\n$ wget -qO- http://${vip}/\n${page}`);
}
