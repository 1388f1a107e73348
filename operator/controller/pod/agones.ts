/** Agones answers an allocation with the GameServer's labels and annotations, so Berth copies the pod's there. */
import { apiVersionOf, Kinds } from '../../api/kinds.ts';
import type { Pod } from '../../api/kubernetes.ts';
import { Label, PodAnnotation } from '../../api/names.ts';
import { type Client, hasStatus } from '../../kube/client.ts';
import type { Marks } from './status.ts';

/**
 * Copies the ready label and the endpoints annotation to a pod's GameServer. Its status is left alone: Agones treats an
 * address other than the node's as a migration, and shuts the server down.
 */
export async function markGameServer(client: Client, { metadata }: Pod, { labels, annotations }: Marks): Promise<void> {
  const kind = Kinds.agonesServer;
  const owner = metadata.ownerReferences?.find(
    (each) => each.controller && each.kind === kind.kind && each.apiVersion === apiVersionOf(kind),
  );
  if (!owner) return;
  const patch = {
    uid: owner.uid,
    labels: { [Label.ready]: labels[Label.ready] ?? null },
    annotations: { [PodAnnotation.endpoints]: annotations[PodAnnotation.endpoints] ?? null },
  };
  try {
    await client.patch(kind, { namespace: metadata.namespace, name: owner.name }, { metadata: patch });
  } catch (error) {
    // The GameServer is gone, or was replaced by another of the same name.
    if (!hasStatus(error, 404, 409, 422)) throw error;
  }
}
