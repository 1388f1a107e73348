import type { VipBinding } from '../../api/binding.ts';
import { leaseNameOf } from '../../core/dhcp/identity.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

/** The step that shows the DHCP lease of an address, if any. The Pool step before it says why a lease is failing. */
export function leaseSteps({ spec: { record } }: VipBinding, { dhcpLeases }: Snapshot): Check[] {
  const lease = record?.source.dhcp && dhcpLeases.get(leaseNameOf(record.key));
  if (!lease?.status?.bound) return [];
  const [{ hostname, mac, node }, { address, server, expiresAt }] = [lease.spec, lease.status.bound];
  return [
    {
      name: 'Lease',
      level: lease.status.failure ? 'warning' : 'ok',
      message: `${address} is leased from ${server} until ${expiresAt}`,
      details: [`the server knows it as ${hostname}, with the MAC ${mac}`, `${node ?? 'no node'} renews it`],
    },
  ];
}
