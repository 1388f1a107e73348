import type { VipBinding } from '../../api/binding.ts';
import { type Backend, backendServicesOf, type EgressStatus } from '../../api/claim.ts';
import type { Verdict } from '../../api/conditions.ts';
import type { ClaimEntry } from '../../api/entry.ts';
import type { Finding } from '../../api/reasons.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import type { AllocationIndex } from '../../core/ipam/allocation-index.ts';
import type { Grant } from '../../core/ipam/claim-state.ts';
import { entryOf, isUpToDate, type RecordedClaim } from '../../core/records/entries.ts';
import { entryKey, type Records, type StoredEntry } from '../../kube/records.ts';
import type { Store } from '../../kube/store.ts';
import { ObservedMap } from '../../lib/observed-map.ts';
import { same } from '../../lib/same.ts';

export interface EgressFindings {
  status?: EgressStatus;
  /** The UIDs of the pods that use the claim's addresses for egress. */
  pods: string[];
  /** Maps a pod's UID to the time since which it has had an IP that its node has not confirmed. */
  unconfirmedSince: Record<string, number>;
}

/** The results of planning that only the claim's status needs. They are not stored in the record. */
export interface PlanFindings {
  /** The claim's generation that was planned. */
  generation?: number;
  allocated: Verdict;
  /** The other conditions, by type. `undefined` removes a condition, and an unlisted type is left unchanged. */
  verdicts: Record<string, Verdict | undefined>;
  backends: Backend[];
  /** The nodes with an endpoint that takes traffic. */
  endpointNodes: string[];
  localPolicy: boolean;
  /** Why the direct forwarding that was asked for cannot work. */
  noDirect?: string;
  invalidRanges: string[];
  /** Absent until the namespace's pods have been listed. */
  egress?: EgressFindings;
  /** The last address that the claim lost because its DHCP lease ended. */
  lost?: Finding & { address: string };
}

export interface ClaimPlan extends RecordedClaim {
  /** Absent for a plan that was read from the record, until this leader has planned the claim. */
  findings?: PlanFindings;
}

const entries = new WeakMap<ClaimPlan, ClaimEntry[]>();

const nodesOf = ({ rules, findings }: ClaimPlan): string[] => [
  ...(rules.forwarding?.mode === 'KubeProxy' ? [] : (findings?.endpointNodes ?? [])),
  ...((rules.service ?? rules.gateway)?.avoidedNodes ?? []),
  ...(rules.egress?.nodes ?? []),
];

/** The plan of every claim, by its key. A new leader loads it from the record, which then follows the ledger. */
export class Ledger extends ObservedMap<ClaimPlan> {
  /** The plans by the key of each accepted backend Service. A refused edit does not change the backend. */
  readonly onService = this.index(({ state, rules }) => backendServicesOf(state.namespace, state.spec, rules.routes));
  readonly onPod = this.index(
    ({ state: { namespace, spec } }) => spec.backend?.pod && `${namespace}/${spec.backend.pod}`,
  );
  /** Returns the plans whose forwarding depends on a node's health. */
  readonly onNode = this.index(nodesOf);
  readonly withEgressIn = this.index(({ state }) => state.spec.egress && state.namespace);
  readonly servicesWithEgressIn = this.index(
    ({ state: { spec, namespace } }) => spec.egress && spec.backend?.service && namespace,
  );
  readonly #having = this.index(({ state, rules }) => [
    ...(rules.previousPolicy && !rules.policyRefusal ? ['newPolicy'] : []),
    ...(rules.egress ? ['egress'] : []),
    ...(state.spec.backend?.nodes ? ['nodeBackend'] : []),
    ...(state.spec.backend?.gateway ? ['gateway'] : []),
  ]);
  readonly #allocations: AllocationIndex;
  readonly #bindings: Store<VipBinding>;
  readonly #records: Records;
  readonly #storedOf: (claim: string) => StoredEntry[];

  constructor(allocations: AllocationIndex, bindings: Store<VipBinding>, records: Records) {
    super();
    [this.#allocations, this.#bindings, this.#records] = [allocations, bindings, records];
    this.#storedOf = records.index(({ entry }) => entry.claim);
  }

  set(key: string, plan: ClaimPlan | undefined): void {
    if (same(plan, this.get(key))) return;
    this.#allocations.setClaim(key, plan?.state);
    this.put(key, plan);
  }

  having(trait: 'newPolicy' | 'egress' | 'nodeBackend' | 'gateway'): ClaimPlan[] {
    return this.#having(trait);
  }

  /** The plans of the claims on an address: the owner's first, then by age. */
  on(address: Address): ClaimPlan[] {
    return this.#allocations.claimsOn(address).map(({ key }) => this.get(key)!);
  }

  entryFor(plan: ClaimPlan, { text }: Address): ClaimEntry {
    const { grants } = plan.state;
    if (!entries.has(plan))
      entries.set(
        plan,
        grants.map((grant) => entryOf(plan, grant)),
      );
    return entries.get(plan)![grants.findIndex(({ address }) => address.text === text)]!;
  }

  /** A claim's plan, but only once the record matches it. No address or port may be published before that. */
  stored(key: string): (ClaimPlan & { findings: PlanFindings }) | undefined {
    const plan = this.get(key);
    if (!plan?.findings) return undefined;
    const isStored = ({ address }: Grant): boolean => {
      const binding = this.#bindings.get(bindingName(address));
      // A released address counts as stored if the Service already shows it. That does no harm, and lets the claim's
      // status say what it waits for.
      if (binding?.spec.released) return this.#allocations.showing(address).includes(key);
      return !!binding && isUpToDate(this.#records.get(entryKey(key, address))?.entry, this.entryFor(plan, address));
    };
    const { grants } = plan.state;
    const isPlanned = ({ address }: StoredEntry): boolean =>
      grants.some((grant) => grant.address.text === address.text);
    return grants.every(isStored) && this.#storedOf(key).every(isPlanned)
      ? (plan as ReturnType<Ledger['stored']>)
      : undefined;
  }

  /** The listener gets the key of each claim whose plan or entries have changed. */
  onStoredChange(listener: (key: string) => void): void {
    this.onChange((key) => listener(key));
    this.#records.onChange((_, now, before) => listener((now ?? before)!.entry.claim));
  }
}
