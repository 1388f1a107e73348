import { Annotation } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';

export type DefaultForwarding = 'Auto' | 'KubeProxy';

/**
 * The mode of a pool with no `serviceForwarding`. Only an earlier release writes a status that does not give it, and that
 * release's default stays. The annotation has it too, as a backup keeps no status.
 */
export function defaultForwardingOf({ metadata, status }: VipPool): DefaultForwarding {
  const annotated = metadata.annotations?.[Annotation.defaultForwarding];
  if (annotated === 'Auto' || annotated === 'KubeProxy') return annotated;
  return status ? (status.defaultForwarding ?? 'KubeProxy') : 'Auto';
}
