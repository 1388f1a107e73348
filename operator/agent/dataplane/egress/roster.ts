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
  /** The selected pods whose sandbox still existed at the last call. */
  #selected: SelectedPod[] = [];

  get isEmpty(): boolean {
    return this.#selected.length === 0;
  }

  call({ selected, others }: NodeEgress, sandboxes: Sandbox[]): Roll {
    // A runtime can leave a record behind, so the newest of an address counts.
    const owners = new Map(
      sandboxes
        .toSorted((a, b) => a.writtenAt - b.writtenAt)
        .flatMap(({ uid, interfaces }) => interfaces.map((own) => [own.address.text, { uid, own }] as const)),
    );
    const recorded = new Set<string | undefined>(sandboxes.map(({ uid }) => uid));
    const listed = new Set([...selected, ...others].map(({ uid }) => uid));
    this.#started = new Set([...recorded, ...[...this.#started].filter((uid) => listed.has(uid))]);
    // A pod that is deleted by force runs on for some seconds, and its addresses and ports may be another's by then.
    const departed = this.#selected.filter(({ uid }) => !listed.has(uid)).map((pod) => ({ ...pod, from: [] }));
    this.#selected = [...selected, ...departed].filter(({ uid }) => recorded.has(uid));

    const interfacesOf = ({ uid, addresses }: LocalPod): PodInterface[] => {
      if (!uid) return parseAddresses(addresses).map((address) => owners.get(address.text)?.own ?? { address });
      if (this.#started.has(uid)) return [...owners.values()].flatMap((each) => (each.uid === uid ? each.own : []));
      return parseAddresses(addresses).flatMap((address) => (owners.has(address.text) ? [] : { address }));
    };
    const held = [...selected, ...departed.filter(({ uid }) => recorded.has(uid))].flatMap((pod) =>
      interfacesOf(pod).map((from) => ({ pod, from })),
    );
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
