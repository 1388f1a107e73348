import { FAMILIES } from '../../../api/values/address.ts';
import type { KernelGaps } from '../../../api/agent-report.ts';
import { messageOf } from '../../../lib/log.ts';
import type { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { PartsRefused, tryTable } from '../../linux/nftables/kernel-table.ts';
import { noContents, type Schema } from '../../linux/nftables/table.ts';
import { handoverRules } from './direct-rules.ts';

/** Asks the kernel whether it would take each table, and the chain that hands packets over. */
export async function probeKernel(
  socket: NetlinkSocket,
  schemas: Record<'IPv4' | 'IPv6' | 'ARP', Schema>,
  handover = handoverRules,
): Promise<KernelGaps> {
  const gaps: KernelGaps = {};
  for (const family of FAMILIES) {
    const table = noContents();
    table.chains.set('direct', () => handover(family));
    await tryTable(socket, schemas[family], table).catch((error: unknown) => {
      if (error instanceof PartsRefused)
        gaps.handover = { ...gaps.handover, [family]: `nftables has no dup (${error.parts.get('direct')})` };
      else gaps.guard = { ...gaps.guard, [family]: `nftables refuses the rules (${messageOf(error)})` };
    });
  }
  await tryTable(socket, schemas.ARP, noContents()).catch((error: unknown) => {
    gaps.arpFilter = `nftables refuses an arp table (${messageOf(error)})`;
  });
  return gaps;
}
