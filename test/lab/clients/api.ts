/** The lab's API server, for a process on the client host, with an administrator's rights. */
import { KubeConfig } from '@kubernetes/client-node';
import { bindingName, parseAddress } from '../../../operator/api/values/address.ts';
import type { BgpPeer } from '../../../operator/api/bgp.ts';
import type { VipBinding } from '../../../operator/api/binding.ts';
import type { LoadBalancerClaim } from '../../../operator/api/claim.ts';
import { findCondition } from '../../../operator/api/conditions.ts';
import { type Kind, Kinds } from '../../../operator/api/kinds.ts';
import { keyOf, type Metadata, type Named, namedBy, type Resource } from '../../../operator/api/kubernetes.ts';
import { Annotation } from '../../../operator/api/names.ts';
import { shownAddresses } from '../../../operator/api/requests/service-request.ts';
import { Client, hasStatus, pathOf, type Scope } from '../../../operator/kube/client.ts';
import { createLogger } from '../../../operator/lib/log.ts';
import { Store } from '../../../operator/kube/store.ts';
import { Transport } from '../../../operator/kube/transport.ts';
import { Watch } from '../../../operator/kube/watch.ts';
import { until } from '../shell.ts';

type KindName = keyof typeof Kinds;
type ObjectOf<K extends KindName> = NonNullable<(typeof Kinds)[K]['type']>;

const CLUSTER_SCOPED: KindName[] = [
  'pool',
  'binding',
  'page',
  'denyPage',
  'berthNode',
  'bgpPeer',
  'dhcpLease',
  'serviceCidr',
  'gatewayClass',
  'node',
  'namespace',
];

/** A name is `name` or `namespace/name`, and a VipBinding goes by its address. */
function locate(kind: KindName, name: string): Named {
  const address = kind === 'binding' ? parseAddress(name) : undefined;
  return CLUSTER_SCOPED.includes(kind)
    ? { name: address ? bindingName(address) : name }
    : { namespace: 'default', ...namedBy(name) };
}

/** Keeps a store current until the signal is aborted. */
export const watchInto = <T extends Resource>(
  store: Store<T>,
  client: Client,
  scope: Scope,
  signal: AbortSignal,
): Promise<void> =>
  new Watch(client, store, scope, (type, object) => store.apply(object, type === 'DELETED')).run(
    createLogger('test', 'error'),
    signal,
  );

export class Api {
  readonly transport: Transport;
  readonly client: Client;

  constructor(kubeconfig: string) {
    const config = new KubeConfig();
    config.loadFromFile(kubeconfig);
    this.transport = new Transport(config);
    this.client = new Client(this.transport, { timeoutMs: 300_000 });
  }

  get<K extends KindName>(kind: K, name: string): Promise<ObjectOf<K> | undefined> {
    return this.client.get(Kinds[kind] as Kind<ObjectOf<K>>, locate(kind, name));
  }

  async list<K extends KindName>(kind: K, labelSelector = ''): Promise<ObjectOf<K>[]> {
    return (await this.client.list(Kinds[kind] as Kind<ObjectOf<K>>, { labelSelector })).items;
  }

  /** Everything that is made here is labelled `test`, for `clear`. */
  create(
    kind: KindName,
    name: string,
    { metadata, ...rest }: { metadata?: Partial<Metadata> } = {},
  ): Promise<Resource> {
    const labels = { test: 'true', ...metadata?.labels };
    return this.client.create(Kinds[kind] as Kind, {
      ...rest,
      metadata: { ...metadata, ...locate(kind, name), labels },
    });
  }

  patch(kind: KindName, name: string, body: object, subresource?: 'status'): Promise<Resource> {
    return this.client.patch(Kinds[kind] as Kind, locate(kind, name), body, subresource);
  }

  annotate(kind: KindName, name: string, annotations: Record<string, string | null>): Promise<Resource> {
    return this.patch(kind, name, { metadata: { annotations } });
  }

  async delete(kind: KindName, name: string): Promise<void> {
    await this.client.json({ method: 'DELETE', path: pathOf(Kinds[kind], locate(kind, name)) });
  }

  /** Deletes what tests have made, and waits until Berth has released every address. */
  async clear(kinds: KindName[] = ['service', 'pod', 'claim', 'pool', 'bgpPeer']): Promise<void> {
    const timeoutMs = 45_000 + (await this.list('binding')).length * 250;
    for (const kind of kinds) {
      // One by one, as a request for a whole large collection times out.
      const objects = await this.list(kind, 'test=true');
      await inParallel(objects.length, (index) =>
        this.delete(kind, keyOf(objects[index]!.metadata)).catch((error: unknown) => {
          if (!hasStatus(error, 404)) throw error;
        }),
      );
    }
    await until('every VipBinding to go', async () => (await this.list('binding')).length === 0, timeoutMs);
  }

  /** Follows a kind until the signal is aborted. */
  async follow<K extends KindName>(kind: K, signal: AbortSignal): Promise<Store<ObjectOf<K>>> {
    const store = new Store(Kinds[kind] as Kind<ObjectOf<K>>);
    void watchInto(store, new Client(this.transport, { signal }), {}, signal);
    await store.listed;
    return store;
  }

  async vipsOf(service: string): Promise<string[]> {
    return shownAddresses(await this.get('service', service)).map(({ text }) => text);
  }

  /** Waits for a pod's addresses. The kubelet may report them seconds after the pod has sent its first packet. */
  podAddresses(name: string): Promise<string[]> {
    return until(`the addresses of ${name}`, async () =>
      (await this.get('pod', name))?.status?.podIPs?.map(({ ip }) => ip),
    );
  }

  /** Waits until a claim's condition has this reason. */
  claimWith(name: string, type: string, reason: string): Promise<LoadBalancerClaim> {
    return until(`claim ${name} to be ${reason}`, async () => {
      const claim = await this.get('claim', name);
      const condition = findCondition(claim?.status?.conditions, type);
      if (condition?.reason === reason && claim?.status?.observedGeneration === claim?.metadata.generation)
        return claim;
      throw new Error(`it is ${condition?.reason} (${condition?.message})`);
    });
  }

  peerWith(name: string, reason: string): Promise<BgpPeer> {
    return until(
      `BgpPeer ${name} to be ${reason}`,
      async () => {
        const peer = await this.get('bgpPeer', name);
        const ready = findCondition(peer?.status?.conditions, 'Established');
        if (ready?.reason === reason && peer?.status?.observedGeneration === peer?.metadata.generation) return peer;
        throw new Error(`it is ${ready?.reason} (${ready?.message})`);
      },
      60_000,
    );
  }

  /** Waits until an address has settled on a node. */
  heldBy(address: string, node: string): Promise<VipBinding> {
    return until(`${node} to report ${address}`, async () => {
      const binding = await this.get('binding', address);
      if (
        binding?.status?.node === node &&
        binding.spec.nodes[0] === node &&
        binding.status.epoch === binding.spec.epoch
      )
        return binding;
      throw new Error(JSON.stringify([binding?.spec, binding?.status]));
    });
  }

  async move(address: string, node: string): Promise<VipBinding> {
    await this.annotate('binding', address, { [Annotation.moveTo]: node });
    return this.heldBy(address, node);
  }

  /** Waits for an Event on the object, and returns its message. */
  eventOn({ metadata }: Resource, reason: string): Promise<string> {
    return until(`an Event ${reason} on ${metadata.name}`, async () => {
      const path = `/api/v1/events?fieldSelector=involvedObject.uid=${metadata.uid},reason=${reason}`;
      return (await this.client.json<{ items: { message: string }[] }>({ method: 'GET', path })).items[0]?.message;
    });
  }
}

/** Runs the work for each number below `count`, a few at a time. */
export async function inParallel(count: number, work: (index: number) => Promise<unknown>, workers = 8): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: workers }, worker));
}
