import { afterwards } from '../lab/afterwards.ts';
import { lab } from '../e2e/fixture.ts';

/** The kernel's own record of changes on a host, as a function that returns `[time, line]` pairs. */
export function monitor(host, what) {
  const name = `monitor-${what}-${Date.now()}`;
  const pid = lab.start(name, host, ['ip', '-tshort', '-oneline', 'monitor', what]);
  afterwards(() => process.kill(pid));
  return () => [...lab.logOf(name).matchAll(/^\[(.+?)] (.*)/gm)].map(([, time, line]) => [Date.parse(time), line]);
}
