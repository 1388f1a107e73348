/** What an outside source is told about an address. */
import type { Family } from '../../api/values/address.ts';
import { wireProtocols } from '../../api/claim.ts';
import { namedBy } from '../../api/kubernetes.ts';
import { tidy } from '../../api/values/text.ts';
import type { Pool } from '../../core/pools/pool.ts';
import { wantedListeners } from '../../core/ipam/sharing.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import { isPod, type ClaimState } from '../../core/ipam/claim-state.ts';
import { shortHash } from '../../lib/hash.ts';
import type { ReservationRequest } from './address-source.ts';

export type Details = Pick<ReservationRequest, 'namespace' | 'name' | 'family' | 'ports' | 'sourceRanges'>;

/** The prefix of every key of one pool in one cluster. Berth touches no record whose key lacks it. */
export const keyPrefixOf = (cluster: string, pool: string): string => `${cluster}:${shortHash(pool, 8)}:`;
export const keySuffixOf = (...parts: (string | number | undefined)[]): string => shortHash(parts.join(), 16);

export const digestOf = ({ namespace, name, ports, sourceRanges }: Details): string =>
  shortHash(JSON.stringify([namespace, name, ports, sourceRanges]), 16);

/**
 * Describes an address to its source. `claims` starts with the owner. Pods come and go, so their address is described
 * by the pool's whole port range.
 */
export function detailsOf(claims: ClaimState[], family: Family, pool: Pool | undefined): Details {
  const owner = claims[0]!;
  if (isPod(owner)) {
    const ports = pool
      ? ['TCP', 'UDP', 'SCTP'].map((protocol) => ({ protocol, port: pool.ports.min, endPort: pool.ports.max }))
      : [];
    return { namespace: '', name: 'pods', family, ports };
  }
  const sockets = claims
    .flatMap(wantedListeners)
    .flatMap(({ protocol, port }) => wireProtocols(protocol).map((wire) => ({ protocol: wire, port })));
  const ports = [...new Map(sockets.map((socket) => [`${socket.port}/${socket.protocol}`, socket])).values()];
  const serving = claims.filter(({ spec }) => spec.backend);
  const ranges = (serving.length > 0 ? serving : claims).map(
    ({ spec }) => readSourceRanges(spec.sourceRanges).admitted,
  );
  const sourceRanges = ranges.includes(undefined) ? undefined : tidy(ranges.flatMap((each) => each ?? []));
  return { namespace: owner.namespace, name: namedBy(owner.key).name, family, ports, sourceRanges };
}
