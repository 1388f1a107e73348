import { parseAddresses } from '../../../api/values/address.ts';
import type { PodInterface, Sandbox } from '../../linux/sandboxes.ts';
import type { LocalPod, NodeEgress, SelectedPod } from '../../state/desired-state.ts';

export interface Roll {
  selected: { pod: SelectedPod; from: PodInterface }[];
  others: PodInterface[];
  /** Some selected pod has no address yet, so any unknown address may be its. */
  isAwaiting: boolean;
}

/** Knows whose each address of this node's pods is, by the container runtime's records and else by the API server's. */
export class Roster {
  /** The pods that have had a sandbox. Once that is gone, the address that the API server still shows is no longer theirs. */
  #started = new Set<string | undefined>();
  #selected: SelectedPod[] = [];
  /** The selected pods that have been deleted, and whose sandbox is still there. */
  #departed: SelectedPod[] = [];

  get hasDeparted(): boolean {
    return this.#departed.length > 0;
  }

  call({ selected, others, deleted = [] }: NodeEgress, sandboxes: Sandbox[]): Roll {
    // A runtime can leave a record behind, so the newest of an address counts.
    const owners = new Map(
      sandboxes
        .toSorted((a, b) => a.writtenAt - b.writtenAt)
        .flatMap(({ uid, interfaces }) => interfaces.map((own) => [own.address.text, { uid, own }] as const)),
    );
    const recorded = new Set<string | undefined>(sandboxes.map(({ uid }) => uid));
    const listed = new Set([...selected, ...others].map(({ uid }) => uid));
    this.#started = new Set([...recorded, ...[...this.#started].filter((uid) => listed.has(uid))]);
    // A deleted pod's VIP and ports may be another's by now.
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
    const rest = [...others.flatMap(interfacesOf), ...[...owners.values()].map(({ own }) => own)];
    return {
      selected: [...byAddress.values()],
      others: [...new Map(rest.map((own) => [own.address.text, own]))].flatMap(([text, own]) =>
        byAddress.has(text) ? [] : own,
      ),
      isAwaiting: selected.some((pod) => !held.some((each) => each.pod === pod)),
    };
  }
}
