/** Fills the ledger at the start of a term. */
import { RECORD_FORMAT } from '../../api/entry.ts';
import { bindingName } from '../../api/values/address.ts';
import { type Grant, isPod, requestOf } from '../../core/ipam/claim-state.ts';
import { type RecordedClaim, recordedClaimOf } from '../../core/records/entries.ts';
import type { StoredEntry } from '../../kube/records.ts';
import { SetMap } from '../../lib/set-map.ts';
import { recordFromStatus } from '../../migrations/claim-status.ts';
import type { Cluster } from '../cache/cluster.ts';

/**
 * Adds the addresses in a claim's status whose VipBinding has an earlier format, or was deleted while no controller
 * ran.
 */
function withStatusFallback(
  key: string,
  recorded: RecordedClaim | undefined,
  cluster: Cluster,
): RecordedClaim | undefined {
  const claim = cluster.claims.get(key);
  if (!claim || (recorded && recorded.state.uid !== claim.metadata.uid)) return recorded;
  const reported = recordFromStatus(claim, {
    service: (name) => cluster.services.get(name),
    pod: (name) => cluster.pod(name),
  });
  const isUnrecorded = ({ address }: Grant): boolean => {
    const spec = cluster.bindings.get(bindingName(address))?.spec;
    if (spec?.released || recorded?.state.grants.some((grant) => grant.address.family === address.family)) return false;
    return spec?.format !== RECORD_FORMAT || (isPod(reported.state) && !spec.owner);
  };
  const grants = [...(recorded?.state.grants ?? []), ...reported.state.grants.filter(isUnrecorded)];
  if (grants.length === 0) return { state: requestOf(claim), rules: {} };
  return { ...(recorded ?? reported), state: { ...(recorded ?? reported).state, grants } };
}

export function loadLedger(cluster: Cluster): void {
  const { records, bindings, claims, services, ledger } = cluster;
  const byClaim = new SetMap<string, StoredEntry>();
  for (const stored of records.values().sort((a, b) => Number(a.version - b.version))) {
    // Skip the pages of a VipBinding with an earlier format: a rollback or an interrupted migration left them.
    const { format } = bindings.get(bindingName(stored.address))?.spec ?? { format: RECORD_FORMAT };
    if (format === RECORD_FORMAT) byClaim.add(stored.entry.claim, stored);
  }
  for (const key of new Set([...byClaim.keys(), ...claims.keys()])) {
    const [claim, entries] = [claims.get(key), byClaim.get(key)];
    const request = claim ? requestOf(claim) : { labels: services.get(key)?.metadata.labels ?? {} };
    ledger.set(key, withStatusFallback(key, entries[0] && recordedClaimOf(entries, request), cluster));
  }
}
