import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterwards } from '../afterwards.ts';
import type { Lab } from '../lab.ts';

/** Fills a host's conntrack table until the test ends, with connections that the kernel will not give up for new ones. */
export async function fillConntrack(lab: Lab, host: string): Promise<void> {
  const read = async (name: string): Promise<number> =>
    Number(await lab.on(host, ['sysctl', '-n', `net.netfilter.nf_conntrack_${name}`]));
  const most = await read('max');
  const lines = Array.from({ length: most + 1 }, (_, index) => {
    const ends = `-s 198.18.0.${index >> 14} -d 198.18.1.1 --sport ${1 + (index % 16_384)} --dport 1`;
    return `-I -p tcp ${ends} --state ESTABLISHED -u SEEN_REPLY,ASSURED -t 600\n`;
  });
  afterwards(() => lab.on(host, ['conntrack', '-F']));
  const file = join(lab.folder, 'conntrack.txt');
  writeFileSync(file, lines.join(''));
  const refusal = await lab.on(host, ['conntrack', '-R', file]).catch(String);
  if ((await read('count')) < most) throw new Error(`the conntrack table of ${host} is not full: ${refusal}`);
}
