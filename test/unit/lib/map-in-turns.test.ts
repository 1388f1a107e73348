import { mock } from 'node:test';
import { expect } from 'chai';
import { mapInTurns } from '../../../operator/lib/map-in-turns.ts';

describe('mapInTurns', () => {
  afterEach(() => mock.restoreAll());

  it('lets other work run between its turns, and counts only its own time', async () => {
    let now = 0;
    mock.method(performance, 'now', () => now);
    const order = [];
    const otherWork = () => {
      order.push('other');
      now += 1000;
    };
    const outcome = await mapInTurns([1, 2, 3, 4, 5], 2, (item) => {
      order.push(item);
      now += 1;
      if (item % 2 === 0) setImmediate(otherWork);
      return item * 10;
    });
    expect(order).to.deep.equal([1, 2, 'other', 3, 4, 'other', 5]);
    expect(outcome).to.deep.equal({ results: [10, 20, 30, 40, 50], workedMs: 5 });
  });
});
