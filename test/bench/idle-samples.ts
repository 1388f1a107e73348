// Prints, as JSON, what the idle agents of a lab cost with one Service, and then with a direct one beside it.
import { setTimeout as sleep } from 'node:timers/promises';
import { BEHIND_N3, BOTH, serve, setUp, settleOn } from '../e2e/fixture.ts';
import { idleCost } from './idle.ts';

/** By then the announcements have ended, and Node.js has compiled most of what an idle agent runs. */
const WARM_UP_MS = 120_000;
const SAMPLE_SECONDS = 90;

const sample = () => sleep(WARM_UP_MS).then(() => idleCost(SAMPLE_SECONDS));

await setUp();
await settleOn(await serve('web', {}, BEHIND_N3), 'n1');
const samples = { 'one Service': await sample() };
await serve('direct', { forwarding: 'Direct' }, BOTH);
samples['and a direct one'] = await sample();
console.log(JSON.stringify(samples));
process.exit();
