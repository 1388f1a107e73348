/** The Service and the pods of one live check, from their creation to their removal. */
import { randomBytes } from 'node:crypto';
import type { ForwardingRequest, LoadBalancerClaim } from '../../../api/claim.ts';
import { findCondition, isTrue } from '../../../api/conditions.ts';
import { type Kind, Kinds } from '../../../api/kinds.ts';
import { isFinished, type Named, type OwnerReference, type Pod, type Workload } from '../../../api/kubernetes.ts';
import { Label, ServiceAnnotation } from '../../../api/names.ts';
import { type Client, collectionPath, hasStatus, pathOf } from '../../../kube/client.ts';
import { messageOf } from '../../../lib/log.ts';
import { sleep } from '../../../lib/waiting.ts';
import {
  clientCommand,
  labelsOf,
  ownerSpec,
  podSpec,
  portsOf,
  type Role,
  serverCommand,
  serviceOf,
  type Step,
} from './objects.ts';

const POLL_MS = 250;
/** Pods may take this many times a step's patience to start. */
const START_FACTOR = 3;
/** No check takes this many times a step's patience. */
const LIFETIME_FACTOR = 40;

export interface TrialSettings {
  namespace: string;
  pool?: string;
  /** How long each step is waited for. */
  patienceMs: number;
  signal: AbortSignal;
}

type TrialPod = Pod & {
  status?: {
    message?: string;
    conditions?: { type: string; status: string }[];
    containerStatuses?: { state: { waiting?: { reason?: string; message?: string } } }[];
  };
};

const isReady = ({ status }: TrialPod): boolean =>
  !!status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');

function stateOf({ spec, status }: TrialPod): string {
  const waiting = status?.containerStatuses?.[0]?.state.waiting;
  return `${spec.nodeName}: ${waiting?.message ?? waiting?.reason ?? status?.message ?? `${status?.phase}, and not ready`}`;
}

export class Trial {
  readonly name = `berth-doctor-${randomBytes(3).toString('hex')}`;
  readonly settings: TrialSettings;
  /** A server's number is its node's index. */
  readonly nodes: string[];
  readonly #client: Client;
  readonly #agents: Workload;
  readonly #named: Named;
  #owners?: OwnerReference[];

  constructor(client: Client, agents: Workload, nodes: string[], settings: TrialSettings) {
    [this.#client, this.#agents, this.nodes, this.settings] = [client, agents, nodes, settings];
    this.#named = { namespace: settings.namespace, name: this.name };
  }

  async create(): Promise<void> {
    const seconds = Math.ceil((this.settings.patienceMs * LIFETIME_FACTOR) / 1000);
    const job = await this.#client.create(Kinds.job, { metadata: this.#named, spec: ownerSpec(this.#agents, seconds) });
    this.#owners = [{ apiVersion: 'batch/v1', kind: Kinds.job.kind, name: this.name, uid: job.metadata.uid }];
    const { annotations, spec } = serviceOf(this.name, this.settings.pool);
    await this.#client.create(Kinds.service, {
      metadata: { ...this.#named, annotations, ownerReferences: this.#owners },
      spec,
    });
    await this.#createPods('server', this.nodes, serverCommand);
  }

  /** The nodes whose server is ready, and the state of each other. */
  async awaitServers(): Promise<{ ready: string[]; others: string[] }> {
    const pods = await this.#awaitPods('server', (pod) => isReady(pod) || isFinished(pod), START_FACTOR);
    const ready = pods.filter(isReady).map(({ spec }) => spec.nodeName!);
    return { ready, others: pods.filter((pod) => !isReady(pod)).map(stateOf) };
  }

  /** Returns the claim once it is served in that mode or is refused, or else as it is when patience ends. */
  async use(mode: ForwardingRequest, step: Step): Promise<LoadBalancerClaim | undefined> {
    const isLocal = step === 'move';
    await this.#client.patch(Kinds.service, this.#named, {
      metadata: { annotations: { [ServiceAnnotation.forwarding]: mode } },
      spec: { externalTrafficPolicy: isLocal ? 'Local' : 'Cluster' },
    });
    const isSettled = (claim: LoadBalancerClaim | undefined): boolean => {
      const { conditions, forwarding, observedGeneration } = claim?.status ?? {};
      if (claim?.spec.forwarding !== mode || observedGeneration !== claim.metadata.generation) return false;
      if (findCondition(conditions, 'Ready')?.reason === 'DirectUnavailable') return true;
      return isTrue(conditions, 'Ready') && !!forwarding?.local === isLocal;
    };
    const claim = await this.#poll(() => this.#client.get(Kinds.claim, this.#named), isSettled);
    // After the mode, so that whatever reaches the new port has come by it.
    await this.#client.patch(Kinds.service, this.#named, { spec: { ports: portsOf(step) } });
    return claim;
  }

  /** Starts a client in the network of each node. */
  startClients(step: Step, nodes: string[], hosts: string[]): Promise<void> {
    const command = clientCommand(step, hosts, this.settings.patienceMs);
    return this.#createPods(step, nodes, () => command);
  }

  /** The nodes whose client has had no answer. */
  async awaitClients(step: Step): Promise<string[]> {
    const pods = await this.#awaitPods(step, isFinished, START_FACTOR + 1);
    return pods.filter(({ status }) => status?.phase !== 'Succeeded').map(({ spec }) => spec.nodeName!);
  }

  /** It goes by names, so it also finds what a request made whose reply was lost. */
  async remove(): Promise<void> {
    const { namespace } = this.settings;
    const pods = collectionPath(Kinds.pod, { namespace, labelSelector: `${Label.trial}=${this.name}` }, {});
    const of = (kind: Kind): string => pathOf(kind, this.#named);
    // The Job goes last, as it takes the rest with it in the end.
    for (const path of [of(Kinds.service), pods, of(Kinds.job)]) {
      await this.#client
        .json({ method: 'DELETE', path, body: { propagationPolicy: 'Background' } })
        .catch((error: unknown) => {
          if (hasStatus(error, 404) || (hasStatus(error, 403) && (!this.#owners || path === pods))) return;
          throw new Error(
            `could not clean up (${messageOf(error)}); run kubectl -n ${namespace} delete job ${this.name}`,
          );
        });
    }
  }

  async #createPods(role: Role, nodes: string[], commandOf: (index: number) => (string | number)[]): Promise<void> {
    const metadata = { ...this.#named, labels: labelsOf(this.name, role), ownerReferences: this.#owners };
    const isServer = role === 'server';
    for (const [index, nodeName] of nodes.entries()) {
      this.settings.signal.throwIfAborted();
      await this.#client.create(Kinds.pod, {
        metadata: { ...metadata, name: `${this.name}-${role.toLowerCase()}-${index}` },
        spec: { ...podSpec(this.#agents, commandOf(index), isServer), nodeName, hostNetwork: !isServer },
      });
    }
  }

  #awaitPods(role: Role, isDone: (pod: TrialPod) => boolean, factor: number): Promise<TrialPod[]> {
    const labelSelector = `${Label.trial}=${this.name},${Label.trialRole}=${role}`;
    const list = async (): Promise<TrialPod[]> =>
      (await this.#client.list(Kinds.pod, { namespace: this.settings.namespace, labelSelector })).items;
    return this.#poll(list, (pods) => pods.every(isDone), factor);
  }

  /** The first reading that is good, or the last. */
  async #poll<T>(read: () => Promise<T>, isGood: (value: T) => boolean, factor = 1): Promise<T> {
    const { patienceMs, signal } = this.settings;
    for (const deadline = performance.now() + patienceMs * factor; ; await sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      const value = await read();
      if (isGood(value) || performance.now() > deadline) return value;
    }
  }
}
