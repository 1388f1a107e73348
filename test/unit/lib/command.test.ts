import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { run } from '../../../operator/lib/command.ts';
import { until } from '../../lab/shell.ts';

describe('a program that hangs', () => {
  let folder;
  before(() => void (folder = mkdtempSync(join(tmpdir(), 'berth-'))));
  after(() => rmSync(folder, { recursive: true }));

  it('is killed with all that it has started, even if they ignore SIGTERM', async () => {
    const file = join(folder, 'hanging');
    const script = `trap '' TERM; sleep 120 & echo $$ $! >${file}; wait`;
    const error = await run('sh', ['-c', script], 2).catch((cause) => cause);
    expect(error.message).to.equal('sh failed: it did not end within 2 s');
    const runs = (pid) => existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`).length > 0;
    const pids = readFileSync(file, 'utf8').trim().split(' ');
    await until('both to end', () => pids.length === 2 && !pids.some(runs), 10_000);
  });
});
