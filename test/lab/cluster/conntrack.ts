import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterwards } from '../afterwards.ts';
import type { Lab } from '../lab.ts';

const REFILL_ENTRIES = 2000;

/**
 * Fills a host's conntrack table until the test ends, with connections that the kernel will not give up for new ones.
 * The kernel soon frees the table's older entries, so for `refillMs` their places are filled too.
 */
export async function fillConntrack(lab: Lab, host: string, refillMs = 0): Promise<void> {
  const insert = (length: number, toPort: number): Promise<string> => {
    const lines = Array.from({ length }, (_, index) => {
      const ends = `-s 198.18.0.${index >> 14} -d 198.18.1.1 --sport ${1 + (index % 16_384)} --dport ${toPort}`;
      return `-I -p tcp ${ends} --state ESTABLISHED -u SEEN_REPLY,ASSURED -t 600\n`;
    });
    const file = join(lab.folder, 'conntrack.txt');
    writeFileSync(file, lines.join(''));
    return lab.on(host, ['conntrack', '-R', file]).catch(String);
  };
  const most = Number(await lab.on(host, ['sysctl', '-n', 'net.netfilter.nf_conntrack_max']));
  afterwards(() => lab.on(host, ['conntrack', '-F']));
  const refusal = await insert(most + 1, 1);
  // Only the refusal shows that the table was full, as its count may already have fallen again.
  if (!refusal.includes('not enough memory')) throw new Error(`the conntrack table of ${host} is not full: ${refusal}`);
  const end = performance.now() + refillMs;
  for (let toPort = 2; performance.now() < end; toPort++) await insert(REFILL_ENTRIES, toPort);
}
