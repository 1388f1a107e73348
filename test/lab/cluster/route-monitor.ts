import { afterwards } from '../afterwards.ts';
import type { Lab } from '../lab.ts';

/** The returned function lists each change of a host's routes to these addresses since. */
export function monitorRoutes(lab: Lab, host: string, addresses: string[]): () => string[] {
  const name = `routes-${Date.now()}`;
  const pid = lab.start(name, host, ['ip', '-oneline', 'monitor', 'route']);
  afterwards(() => process.kill(pid));
  return () =>
    lab
      .logOf(name)
      .split('\n')
      .filter((line) => addresses.some((address) => line.includes(`${address} `)));
}
