import { type ClaimSpec, type Socket, socketsOf } from '../../api/claim.ts';
import {
  isFinished,
  keyOf,
  MIRROR_ANNOTATION,
  namedBy,
  type Pod,
  type Service,
  serviceKeyOf,
} from '../../api/kubernetes.ts';
import { readPod } from '../../api/requests/pod-request.ts';
import { Problems } from '../../api/requests/problems.ts';
import { requestedEgress } from '../../api/requests/service-request.ts';
import { byPrecedence, selects } from '../../core/egress/selection.ts';
import { soleSocketsOf } from '../../core/egress/service-ports.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import type { StoredEntry } from '../../kube/records.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { same } from '../../lib/same.ts';
import type { LocalPod, NodeEgress, SelectedPod } from '../state/desired-state.ts';
import type { Caches } from './caches.ts';

/** How long a deleted pod stays listed. The node applies each change well within this time. */
const DELETED_MS = 60_000;

type Terms = Omit<SelectedPod, keyof LocalPod>;

const namespaceOf = ({ entry }: StoredEntry): string => namedBy(entry.claim).namespace ?? '';
const serviceOf = (stored: StoredEntry): string => `${namespaceOf(stored)}/${stored.entry.egress?.service}`;

const requestOf = ({ metadata, spec }: Service): ClaimSpec['egress'] =>
  spec.type === 'LoadBalancer' ? requestedEgress(metadata.annotations ?? {}, new Problems()) : undefined;

const localPodOf = (pod: Pod): LocalPod => ({
  uid: pod.metadata.annotations?.[MIRROR_ANNOTATION] ?? pod.metadata.uid,
  addresses: liveAddresses(pod).map(({ text }) => text),
});

/** The egress terms that the controller has granted. All `entries` must belong to one claim. */
function grantedTerms(caches: Caches, entries: StoredEntry[], socketsIn: (stored: StoredEntry) => Socket[]): Terms {
  const { to, families, refused } = entries[0]!.entry.egress!;
  const from = (refused ? [] : entries).map((stored) => {
    const sockets = orAbsent(socketsIn(stored));
    return { address: stored.address.text, sockets, admits: sockets && caches.admittedBy(stored) };
  });
  return { to, families, from };
}

/** The terms of a request that the controller has not answered yet: the pod has no source address to use. */
const pendingTerms = (request: ClaimSpec['egress']): Terms | undefined =>
  request && { to: readSourceRanges(request.to).admitted, from: [] };

/**
 * Decides which of the node's pods must send their egress traffic from a VIP. It reads the pods and the Services
 * itself, and so knows of a selected pod before the pod starts, with or without a controller.
 */
export class EgressDirectory {
  readonly #caches: Caches;
  readonly #ofServicesIn: (namespace: string) => StoredEntry[];
  readonly #ofPod: (uid: string) => StoredEntry[];
  readonly #entriesOf: (claim: string) => StoredEntry[];
  readonly #requestsIn: (namespace: string) => Service[];
  /** When each selected pod was deleted, by UID. */
  readonly #deletedAt = new Map<string, number>();
  #selected: SelectedPod[] = [];
  /** How many of the cluster's entries have egress. */
  #granted = 0;

  /** Construct this before the caches fill. `onChange` is called when `read` may return something new. */
  constructor(caches: Caches, onChange: () => void) {
    const { records, services, slices, ownPods, ownPodsByUid } = (this.#caches = caches);
    this.#ofServicesIn = records.index((stored) => stored.entry.egress?.service && namespaceOf(stored));
    this.#ofPod = records.index(({ entry }) => entry.egress && entry.podUid);
    this.#entriesOf = records.index(({ entry }) => entry.origin && entry.claim);
    this.#requestsIn = services.index((service) => requestOf(service) && service.metadata.namespace);
    const podsIn = ownPods.index(({ metadata }) => metadata.namespace);
    const concerns = (key: string): boolean => {
      const { namespace = '' } = namedBy(key);
      const hasEgress = this.#ofServicesIn(namespace).some((stored) => serviceOf(stored) === key);
      return hasEgress && podsIn(namespace).length > 0;
    };
    const isOwn = (stored: StoredEntry | undefined): boolean =>
      !!stored?.entry.egress &&
      (stored.entry.podUid ? ownPodsByUid(stored.entry.podUid) : podsIn(namespaceOf(stored))).length > 0;

    ownPods.onChange(onChange);
    caches.bindings.onChange(
      (_, now, before) => now?.spec.egress && !same(now.spec.sourceRanges, before?.spec.sourceRanges) && onChange(),
    );
    records.onChange((_, now, before) => {
      const wasUnused = this.#granted === 0;
      this.#granted += Number(!!now?.entry.egress) - Number(!!before?.entry.egress);
      if (wasUnused !== (this.#granted === 0) || isOwn(now) || isOwn(before)) onChange();
    });
    services.onChange((key, now, before) => {
      if (concerns(key) || [now, before].some((service) => service && requestOf(service))) onChange();
    });
    slices.onChange((_, now, before) => concerns(serviceKeyOf((now ?? before)!)) && onChange());
  }

  read(): NodeEgress | undefined {
    const egress: NodeEgress = { selected: [], others: [] };
    for (const pod of this.#caches.ownPods.values().filter((each) => !each.spec.hostNetwork && !isFinished(each))) {
      const terms = this.#termsOf(pod);
      if (terms) egress.selected.push({ ...localPodOf(pod), ...terms });
      else egress.others.push(localPodOf(pod));
    }
    egress.deleted = orAbsent(this.#noteDeletions(egress));
    return this.#granted > 0 || egress.selected.length > 0 || egress.deleted ? egress : undefined;
  }

  isSelected(pod: Pod): boolean {
    return !!this.#termsOf(pod);
  }

  #noteDeletions({ selected, others }: NodeEgress): string[] {
    const [listed, now] = [new Set([...selected, ...others].map(({ uid }) => uid)), performance.now()];
    for (const { uid } of this.#selected) if (!listed.has(uid)) this.#deletedAt.set(uid!, now);
    for (const [uid, at] of this.#deletedAt) if (now - at > DELETED_MS) this.#deletedAt.delete(uid);
    this.#selected = selected;
    return [...this.#deletedAt.keys()];
  }

  /** A pod's own claim takes precedence over every Service. */
  #termsOf(pod: Pod): Terms | undefined {
    const own = this.#ofPod(pod.metadata.uid);
    if (own.length > 0)
      return grantedTerms(this.#caches, own, ({ entry }) => entry.listeners?.flatMap(socketsOf) ?? []);
    return (
      pendingTerms(readPod(pod, true)?.spec.egress) ?? this.#grantedByService(pod) ?? this.#requestedByService(pod)
    );
  }

  #grantedByService(pod: Pod): Terms | undefined {
    const { services, slicesOf } = this.#caches;
    const all = this.#ofServicesIn(pod.metadata.namespace!)
      .filter((stored) => selects(services.get(serviceOf(stored)), pod))
      .sort((a, b) => byPrecedence(a.entry, b.entry));
    if (all.length === 0) return undefined;
    return grantedTerms(
      this.#caches,
      all.filter(({ entry }) => entry.claim === all[0]!.entry.claim),
      (stored) => {
        const slices = slicesOf(serviceOf(stored)).filter(({ addressType }) => addressType === stored.address.family);
        return soleSocketsOf(pod, stored.entry, services.get(serviceOf(stored))!, slices);
      },
    );
  }

  /** A Service whose status has an address that Berth did not assign belongs to another load balancer. */
  #requestedByService(pod: Pod): Terms | undefined {
    const isBerths = ({ metadata, status }: Service): boolean =>
      !status?.loadBalancer?.ingress?.length || this.#entriesOf(keyOf(metadata)).length > 0;
    const service = this.#requestsIn(pod.metadata.namespace!).find((each) => selects(each, pod) && isBerths(each));
    return service && pendingTerms(requestOf(service));
  }
}
