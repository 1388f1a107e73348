import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Queue } from '../../../operator/lib/queue.ts';
import { until } from '../../lab/shell.ts';

describe('the work queue', () => {
  const start = (reconcile) => {
    const logged = [];
    const queue = new Queue('test', 4, { log: (level, _, { key }) => logged.push(`${level} ${key}`) });
    queue.start(reconcile, new AbortController().signal);
    return { queue, logged };
  };

  it('logs and retries a failure, and holds up no other key', async () => {
    const runs = [];
    const { queue, logged } = start(async (key) => {
      runs.push(key);
      if (key === 'bad' && runs.length < 4) throw new Error('no');
    });
    queue.addAll(['bad', 'good']);
    await until('the retries', () => runs.length === 4);
    expect([runs, logged]).to.deep.equal([
      ['bad', 'good', 'bad', 'bad'],
      ['warn bad', 'warn bad'],
    ]);
  });

  it('runs a key once more, and not at the same time, if it is marked while it runs', async () => {
    const finishers = [];
    const { queue } = start(() => new Promise((resolve) => finishers.push(resolve)));
    queue.add('a');
    await until('the first run', () => finishers.length === 1);
    queue.addAll(['a', 'a', 'b']);
    await until('the other key', () => finishers.length === 2);
    finishers[0]();
    await until('the second run', () => finishers.length === 3);
    finishers[2]();
    await sleep(20);
    expect(finishers).to.have.length(3);
  });

  it('lets no long delay swallow a shorter one', async () => {
    const runs = [];
    const { queue } = start(async (key) => void runs.push(key));
    for (const ms of [3_600_000, 1, 3_600_000]) queue.addLater('a', ms);
    await until('the run', () => runs.length > 0, 10_000);
    expect(runs).to.deep.equal(['a']);
  });
});
