import type { Pod } from '../../api/kubernetes.ts';
import { Game } from '../../api/names.ts';

/** The random suffixes that Kubernetes adds to generated names, which have no vowels. */
const GENERATED_ENDINGS: Record<string, RegExp> = {
  ReplicaSet: /-[bcdfghjklmnpqrstvwxz24-9]{5,10}$/,
  // Agones names a GameServer after its GameServerSet, and that after its Fleet.
  GameServer: /(-[bcdfghjklmnpqrstvwxz24-9]{5}){1,2}$/,
};

/**
 * The name of the GameServerSet, Fleet, Deployment or other workload that a pod belongs to. A rollout does not change
 * it.
 */
export function setNameOf({ metadata }: Pod): string | undefined {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return metadata.labels?.[Game.ownerSet] ?? owner?.name.replace(GENERATED_ENDINGS[owner.kind] ?? '', '');
}
