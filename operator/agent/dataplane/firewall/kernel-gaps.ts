import { type Family, FAMILIES, parseAddress } from '../../../api/values/address.ts';
import type { KernelGaps } from '../../../api/agent-report.ts';
import { messageOf } from '../../../lib/log.ts';
import type { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { dupTo, fwdTo, type Rule } from '../../linux/nftables/expressions.ts';
import { PartsRefused, tryTable } from '../../linux/nftables/kernel-table.ts';
import { noContents, type Schema } from '../../linux/nftables/table.ts';
import { hookParts } from './handover/link-parts.ts';
import type { NamedChain, TableName } from './parts.ts';

const LOOPBACK = { index: 1, name: 'lo', IPv4: parseAddress('127.0.0.1')!, IPv6: parseAddress('::1')! };

/** Sample rules for the expressions that need kernel modules of their own. */
const SAMPLES = {
  fwd: (): Rule => fwdTo(LOOPBACK.IPv4, LOOPBACK.index),
  dup: (family: Family): Rule => dupTo(LOOPBACK[family]),
};

/** Asks the kernel whether it would take each table, and the rules that send packets to other nodes. */
export async function probeKernel(
  socket: NetlinkSocket,
  schemaOf: (table: TableName | 'ARP') => Schema,
  samples = SAMPLES,
): Promise<KernelGaps> {
  const gaps: KernelGaps = {};
  const errorOf = (table: TableName | 'ARP', ...chains: NamedChain[]): Promise<unknown> =>
    tryTable(socket, schemaOf(table), { ...noContents(), chains: new Map(chains) }).catch((error: unknown) => error);
  const causeOf = (error: unknown): string =>
    error instanceof PartsRefused ? [...error.parts.values()][0]! : messageOf(error);

  for (const family of FAMILIES) {
    const tryWhole = (): Promise<unknown> => errorOf(family, ['sample', () => [samples.dup(family)]]);
    const isRefused = (error: unknown): boolean => !!error && !(error instanceof PartsRefused);
    let error = await tryWhole();
    if (isRefused(error)) {
      // The kernel does not say which expression it lacks, so try the table in its other form.
      const schema = schemaOf(family);
      schema.lacksFib = !schema.lacksFib;
      const other = await tryWhole();
      if (isRefused(other)) schema.lacksFib = !schema.lacksFib;
      else error = other;
    }
    if (error instanceof PartsRefused) gaps.dup = `nftables has no dup (${causeOf(error)})`;
    else if (error) gaps.guard = { ...gaps.guard, [family]: `nftables refuses the rules (${causeOf(error)})` };
  }
  const [deciding, sending] = hookParts(LOOPBACK);
  const noIngress = await errorOf('inet', ...deciding!.chains);
  const noFwd = await errorOf('netdev', ...sending!.chains, ['sample', () => [samples.fwd()]]);
  if (noIngress ?? noFwd) {
    const why = `nftables has no ${noFwd ? 'fwd' : 'inet table at the ingress'} (${causeOf(noFwd ?? noIngress)})`;
    gaps.handover = { IPv4: why, IPv6: why };
  }
  const noArp = await errorOf('ARP');
  if (noArp) gaps.arpFilter = `nftables refuses an arp table (${causeOf(noArp)})`;
  return gaps;
}
