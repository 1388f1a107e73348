import { FAMILIES, type Family } from '../../api/address.ts';
import { run, runPiped } from './command.ts';

/** For each UDP listener (`address port`), the backends (`address port`) that Berth sends it to; none if kube-proxy does. */
export type UdpListeners = Record<Family, Map<string, string[] | 'kube-proxy'>>;

const ENTRY = /src=(\S+) dst=(\S+) sport=(\d+) dport=(\d+) .*?src=(\S+) dst=\S+ sport=(\d+) /;

/**
 * A steady UDP sender keeps its conntrack entry for ever, and with it whatever translation its first packet got. This
 * deletes the entries of changed listeners that lead somewhere else than they should, and leaves live flows alone.
 */
export async function deleteStaleFlows(before: UdpListeners | undefined, after: UdpListeners): Promise<void> {
  for (const family of FAMILIES) {
    const [old, wanted] = [before?.[family], after[family]];
    const changed = new Set(
      [...(old?.keys() ?? []), ...wanted.keys()].filter((key) => String(old?.get(key)) !== String(wanted.get(key))),
    );
    if (changed.size === 0) continue;
    const entries = await run('conntrack', ['-L', '-f', family.toLowerCase(), '-p', 'udp']);
    const commands = entries.split('\n').flatMap((line) => {
      const [, client, vip, clientPort, port, backend, backendPort] = ENTRY.exec(line) ?? [];
      if (!changed.has(`${vip} ${port}`)) return [];
      const backends = wanted.get(`${vip} ${port}`);
      const live = backends === 'kube-proxy' ? backend !== vip : backends?.includes(`${backend} ${backendPort}`);
      return live ? [] : `-D -p udp -s ${client} -d ${vip} --sport ${clientPort} --dport ${port}\n`;
    });
    // It also fails when an entry has just expired.
    if (commands.length > 0)
      await runPiped('conntrack', ['--load-file', '-'], commands.join('')).catch(() => undefined);
  }
}
