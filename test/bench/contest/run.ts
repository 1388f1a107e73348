// Runs scenarios on whichever load balancer the lab has, and adds each figure to the contender's file as it comes.
import { readFileSync, writeFileSync } from 'node:fs';
import { cutHolder, cutHolderWithoutApi, outage, restart, stall } from './availability.ts';
import { bgpDeath } from './bgp-death.ts';
import { format } from './figures.ts';
import { nodeDeath } from './node-death.ts';
import { one, thousand } from './provisioning.ts';
import { tenThousand } from './ten-thousand.ts';
import { servicesBgp, servicesKubeProxy } from './variants.ts';

const SCENARIOS = {
  one,
  thousand,
  'services-kube-proxy': servicesKubeProxy,
  'services-bgp': servicesBgp,
  cut: cutHolder,
  restart,
  stall,
  'cut-no-api': cutHolderWithoutApi,
  outage,
  'node-death': nodeDeath,
  'bgp-death': bgpDeath,
  'ten-thousand': tenThousand,
};

const [file, ...names] = process.argv.slice(2);
const contender = JSON.parse(readFileSync(file, 'utf8'));

function record(key, value) {
  contender.figures[key] = value;
  writeFileSync(file, JSON.stringify(contender));
  console.log(`    ${key}: ${format(key, value)}`);
}

for (const name of names) {
  console.log(`==> ${contender.name}: ${name}`);
  await SCENARIOS[name](contender, record).catch((error) => {
    console.error(error);
    process.exitCode = 1;
  });
}
process.exit();
