import { parseAddresses } from '../../../api/values/address.ts';
import type { PodInterface, Sandbox } from '../../linux/sandboxes.ts';
import type { LocalPod, NodeEgress, SelectedPod } from '../../state/desired-state.ts';

/** A sandbox of this age whose pod the API server does not list is taken to have no pod there. */
const UNLISTED_MS = 60_000;

export interface Roll {
  selected: { pod: SelectedPod; from: PodInterface }[];
  others: PodInterface[];
  /** Any unknown address may belong to a selected pod. */
  isAwaiting: boolean;
}

/** Maps this node's pods to their addresses, by the container runtime's records, or else by the API server's. */
export class Roster {
  /** The pods that have had a sandbox. Once that is gone, the address in the API server is no longer the pod's. */
  #started = new Set<string | undefined>();
  #selected: SelectedPod[] = [];
  /** The selected pods that have been deleted, and whose sandbox is still there. */
  #departed: SelectedPod[] = [];

  get hasDeparted(): boolean {
    return this.#departed.length > 0;
  }

  /** While the agent `isBehind` with the API server's events, a new sandbox may be that of a selected pod. */
  call({ selected, others, deleted = [] }: NodeEgress, sandboxes: Sandbox[], isBehind: boolean): Roll {
    // A runtime can leave a stale record behind, so the newest record of an address wins.
    const owners = new Map(
      sandboxes
        .toSorted((a, b) => a.writtenAt - b.writtenAt)
        .flatMap(({ interfaces, ...sandbox }) =>
          interfaces.map((own) => [own.address.text, { ...sandbox, own }] as const),
        ),
    );
    const recorded = new Set<string | undefined>(sandboxes.map(({ uid }) => uid));
    const listed = new Set([...selected, ...others].map(({ uid }) => uid));
    this.#started = new Set([...recorded, ...[...this.#started].filter((uid) => listed.has(uid))]);
    // A deleted pod gets no VIP, as its VIP and ports may belong to another pod by now.
    const leaving = this.#selected.flatMap((pod) => (deleted.includes(pod.uid!) ? { ...pod, from: [] } : []));
    this.#departed = [...this.#departed, ...leaving].filter(({ uid }) => recorded.has(uid));
    this.#selected = selected;

    const interfacesOf = ({ uid, addresses }: LocalPod): PodInterface[] => {
      if (!uid) return parseAddresses(addresses).map((address) => owners.get(address.text)?.own ?? { address });
      if (this.#started.has(uid)) return [...owners.values()].flatMap((each) => (each.uid === uid ? each.own : []));
      return parseAddresses(addresses).flatMap((address) => (owners.has(address.text) ? [] : { address }));
    };
    const held = [...selected, ...this.#departed].flatMap((pod) => interfacesOf(pod).map((from) => ({ pod, from })));
    const byAddress = new Map(held.map((each) => [each.from.address.text, each]));
    const unselected = [...owners.values()].filter(
      ({ writtenAt }) => !isBehind || Date.now() - writtenAt > UNLISTED_MS,
    );
    const rest = [...others.flatMap(interfacesOf), ...unselected.map(({ own }) => own)];
    return {
      selected: [...byAddress.values()],
      others: [...new Map(rest.map((own) => [own.address.text, own]))].flatMap(([text, own]) =>
        byAddress.has(text) ? [] : own,
      ),
      // A node that knows none of its pods' addresses would hold them all back.
      isAwaiting:
        (isBehind && sandboxes.length + rest.length + held.length > 0) ||
        selected.some((pod) => !held.some((each) => each.pod === pod)),
    };
  }
}
