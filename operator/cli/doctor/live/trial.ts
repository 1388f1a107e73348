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
  type TrialRole,
  serverCommand,
  serviceOf,
  type TrialStep,
} from './objects.ts';

const POLL_MS = 250;
/** Timeout for pods to start, as a multiple of the step timeout. */
const START_FACTOR = 3;
/** Deadline of the owner Job, as a multiple of the step timeout. No live check takes this long. */
const LIFETIME_FACTOR = 40;

export interface TrialSettings {
  namespace: string;
  pool?: string;
  /** The timeout for each step. */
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
  /** The nodes that run a server pod. A server's number is its node's index in this list. */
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

  /** Waits for the server pods. Returns the nodes whose pod is ready, and a description of each other pod's state. */
  async awaitServers(): Promise<{ ready: string[]; others: string[] }> {
    const pods = await this.#awaitPods('server', (pod) => isReady(pod) || isFinished(pod), START_FACTOR);
    const ready = pods.filter(isReady).map(({ spec }) => spec.nodeName!);
    return { ready, others: pods.filter((pod) => !isReady(pod)).map(stateOf) };
  }

  /**
   * Switches the Service to a forwarding mode and to the step's target port. Returns the claim once it is served in
   * that mode or refused, or else as it is at the timeout.
   */
  async use(mode: ForwardingRequest, step: TrialStep): Promise<LoadBalancerClaim | undefined> {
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
    // Change the port after the mode, so that any packet that reaches the new port was forwarded in the new mode.
    await this.#client.patch(Kinds.service, this.#named, { spec: { ports: portsOf(step) } });
    return claim;
  }

  /** Starts a client pod on the host network of each node. */
  startClients(step: TrialStep, nodes: string[], hosts: string[]): Promise<void> {
    const command = clientCommand(step, hosts, this.settings.patienceMs);
    return this.#createPods(step, nodes, () => command);
  }

  /** Waits for the client pods to finish, and returns the nodes whose client got no answer. */
  async awaitClients(step: TrialStep): Promise<string[]> {
    const pods = await this.#awaitPods(step, isFinished, START_FACTOR + 1);
    return pods.filter(({ status }) => status?.phase !== 'Succeeded').map(({ spec }) => spec.nodeName!);
  }

  /** Deletes the objects by name and label, which also covers one whose create request succeeded but lost its reply. */
  async remove(): Promise<void> {
    const { namespace } = this.settings;
    const pods = collectionPath(Kinds.pod, { namespace, labelSelector: `${Label.trial}=${this.name}` }, {});
    const of = (kind: Kind): string => pathOf(kind, this.#named);
    // Delete the Job last: if an earlier deletion fails, the Job's deadline still removes the rest.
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

  async #createPods(
    role: TrialRole,
    nodes: string[],
    commandOf: (index: number) => (string | number)[],
  ): Promise<void> {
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

  #awaitPods(role: TrialRole, isDone: (pod: TrialPod) => boolean, factor: number): Promise<TrialPod[]> {
    const labelSelector = `${Label.trial}=${this.name},${Label.trialRole}=${role}`;
    const list = async (): Promise<TrialPod[]> =>
      (await this.#client.list(Kinds.pod, { namespace: this.settings.namespace, labelSelector })).items;
    return this.#poll(list, (pods) => pods.every(isDone), factor);
  }

  /** Polls until `isGood` accepts a value, and returns it. At the timeout, returns the last value read. */
  async #poll<T>(read: () => Promise<T>, isGood: (value: T) => boolean, factor = 1): Promise<T> {
    const { patienceMs, signal } = this.settings;
    for (const deadline = performance.now() + patienceMs * factor; ; await sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      const value = await read();
      if (isGood(value) || performance.now() > deadline) return value;
    }
  }
}
