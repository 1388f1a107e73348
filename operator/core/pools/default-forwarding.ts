import { Annotation } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';

export type DefaultForwarding = 'Auto' | 'KubeProxy';

/**
 * The mode of a pool with no `serviceForwarding`. A status without `defaultForwarding` was written by an earlier
 * release, whose default, KubeProxy, stays. The annotation records the mode too, as a backup keeps no status.
 */
export function defaultForwardingOf({ metadata, status }: VipPool): DefaultForwarding {
  const annotated = metadata.annotations?.[Annotation.defaultForwarding];
  if (annotated === 'Auto' || annotated === 'KubeProxy') return annotated;
  return status ? (status.defaultForwarding ?? 'KubeProxy') : 'Auto';
}
