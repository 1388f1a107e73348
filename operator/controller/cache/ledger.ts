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
  /** The UIDs of the pods that leave from the claim's addresses. */
  pods: string[];
  /** By UID, since when each pod has had an address that its node has not confirmed. */
  unconfirmedSince: Record<string, number>;
}

/** What planning a claim has found out for its report. None of it is in the record. */
export interface PlanFindings {
  /** The claim's generation that was planned. */
  generation?: number;
  allocated: Verdict;
  /** The other conditions by type. One that is `undefined` goes, and one that is not listed stays as it is. */
  verdicts: Record<string, Verdict | undefined>;
  backends: Backend[];
  /** The nodes with an endpoint that takes traffic. */
  endpointNodes: string[];
  localPolicy: boolean;
  /** Why the direct forwarding that was asked for cannot work. */
  noDirect?: string;
  invalidRanges: string[];
  /** Absent while the namespace's pods are not known. */
  egress?: EgressFindings;
  /** The last address that was lost with its lease. */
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

/** The plan of every claim, by its key. It starts as a copy of the record, and the record then follows it. */
export class Ledger extends ObservedMap<ClaimPlan> {
  /** By the key of the backend that is in force, which a refused edit does not change. */
  readonly onService = this.index(({ state, rules }) => backendServicesOf(state.namespace, state.spec, rules.routes));
  readonly onPod = this.index(
    ({ state: { namespace, spec } }) => spec.backend?.pod && `${namespace}/${spec.backend.pod}`,
  );
  /** Those whose path depends on a node's health. */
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

  /** The plans that have an address: its owner's first, then by age. */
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

  /** A claim's plan, once the record says the same. Only then may an address or a port be published. */
  stored(key: string): (ClaimPlan & { findings: PlanFindings }) | undefined {
    const plan = this.get(key);
    if (!plan?.findings) return undefined;
    const isStored = ({ address }: Grant): boolean => {
      const binding = this.#bindings.get(bindingName(address));
      // A Service that shows the address already loses nothing by it, and its claim then says what it waits for.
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

  /** Called with the key of each claim whose plan or entries have changed. */
  onStoredChange(listener: (key: string) => void): void {
    this.onChange((key) => listener(key));
    this.#records.onChange((_, now, before) => listener((now ?? before)!.entry.claim));
  }
}
