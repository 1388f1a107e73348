import { expect } from 'chai';
import { judgeMemory, SAMPLE_MS } from '../soak/memory.ts';

/** A process with 25 MiB of its own and up to 10 MiB of garbage, which is collected every 70 seconds. */
function samplesOf({ minutes = 30, extra = () => 0, files = () => 40 }) {
  return Array.from({ length: (minutes * 60_000) / SAMPLE_MS }, (_, index) => {
    const minute = (index * SAMPLE_MS) / 60_000;
    const anonymous = 25 + ((index % 14) / 13) * 10 + extra(minute);
    return { minute, anonymous, resident: anonymous + files(minute) };
  });
}
const problemOf = (process) => judgeMemory(samplesOf(process)).problem;

describe("the soak's check of memory", () => {
  it('passes a burst of work in the last minute, and pages of files that are read again', () => {
    expect(problemOf({ extra: (minute) => (minute > 29 ? 15 : 0) })).to.equal(undefined);
    expect(problemOf({ files: (minute) => (minute > 20 ? 40 : 20) })).to.equal(undefined);
  });

  it('finds a slow leak, even if the kernel has dropped more pages of files than that', () => {
    const leak = { extra: (minute) => minute / 3, files: (minute) => (minute > 20 ? 20 : 40) };
    expect(problemOf(leak)).to.equal('grew by more than a tenth');
  });

  it('fails with too few samples', () => {
    expect(problemOf({ minutes: 9 })).to.equal('has too few samples to check');
  });
});
