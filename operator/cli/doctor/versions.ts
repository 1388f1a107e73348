/** Compares the cluster's software with the oldest releases that Berth supports. */
import { someOf } from '../../api/values/text.ts';
import { isOlder, OLDEST } from '../../api/versions.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

function ofNodes({ nodes, members }: Snapshot): string[] {
  const found = new SetMap<string, string>();
  for (const { metadata, status } of nodes) {
    const { kubeletVersion = '', kernelVersion = '' } = status?.nodeInfo ?? {};
    if (isOlder(kubeletVersion, OLDEST.kubernetes))
      found.add(`Kubernetes is older than ${OLDEST.kubernetes}`, metadata.name);
    if (isOlder(kernelVersion, OLDEST.kernel))
      found.add(`Linux is older than ${OLDEST.kernel}, the oldest that is tested`, metadata.name);
  }
  for (const { name, report } of members)
    if (report?.hazards.oldProxy) found.add(`HAProxy is older than ${OLDEST.haproxy}, and cannot start`, name);
  return found.keys().map((finding) => `${someOf(found.get(finding))}: ${finding}`);
}

export function checkVersions(snapshot: Snapshot): Check {
  const name = 'Versions';
  const details = ofNodes(snapshot);
  if (details.length === 0) return { name, level: 'ok', message: 'nothing is known to be too old' };
  const fix = 'upgrade it, or see by berth doctor --live whether it works';
  return { name, level: 'warning', message: 'some software is older than Berth is meant for', details, fix };
}
