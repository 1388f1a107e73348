import QuickLRU from 'quick-lru';
import { apiVersionOf, Kinds } from '../../api/kinds.ts';
import type { OwnerReference, Pod } from '../../api/kubernetes.ts';
import { Game } from '../../api/names.ts';
import type { Client } from '../../kube/client.ts';

/** The owner cache's size: more sets than a cluster runs at once. A miss only costs a request. */
const MOST_SETS = 1000;

/** Finds the set that a pod belongs to, which owns the claim when the ports must outlive the pod. */
export class PodOwners {
  readonly #client: Client;
  readonly #byController = new QuickLRU<string, OwnerReference>({ maxSize: MOST_SETS });

  constructor(client: Client) {
    this.#client = client;
  }

  /** The pod's GameServerSet, else its controller. */
  async setOf({ metadata }: Pod): Promise<OwnerReference | undefined> {
    const controller = metadata.ownerReferences?.find((owner) => owner.controller);
    const known = this.#byController.get(controller?.uid ?? '');
    if (known) return known;
    const name = metadata.labels?.[Game.ownerSet];
    const set = name ? await this.#client.get(Kinds.gameServerSet, { namespace: metadata.namespace, name }) : undefined;
    const gameSet = set && {
      apiVersion: apiVersionOf(Kinds.gameServerSet),
      kind: Kinds.gameServerSet.kind,
      ...set.metadata,
    };
    // A GameServerSet that is younger than the pod is not its owner, but a new set of the same name.
    const found = gameSet && gameSet.creationTimestamp <= metadata.creationTimestamp ? gameSet : controller;
    const owner = found && { apiVersion: found.apiVersion, kind: found.kind, name: found.name, uid: found.uid };
    if (controller && owner) this.#byController.set(controller.uid, owner);
    return owner;
  }
}
