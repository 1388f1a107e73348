import { Kinds } from '../../api/kinds.ts';
import { MIRROR_ANNOTATION, type Pod, type Service, serviceKeyOf } from '../../api/kubernetes.ts';
import { Label, PASSWORDS_SECRET, ServiceAnnotation, SYSTEM_NAMESPACE } from '../../api/names.ts';
import { bindingName } from '../../api/values/address.ts';
import { CILIUM_CONFIG } from '../../core/forwarding/cilium.ts';
import { withinPool } from '../../core/forwarding/source-ranges.ts';
import type { Follow } from '../../kube/operator.ts';
import { Records, type StoredEntry } from '../../kube/records.ts';
import { Store } from '../../kube/store.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { identityOf, ofInterest, trimSlice } from '../../kube/trim.ts';
import type { NodeSettings } from '../local-node.ts';

function trimOwnPod({ metadata, spec, status }: Pod): Pod {
  const mirrored = metadata.annotations?.[MIRROR_ANNOTATION];
  const annotations = { ...ofInterest(metadata.annotations), ...(mirrored && { [MIRROR_ANNOTATION]: mirrored }) };
  return {
    metadata: { ...identityOf(metadata), labels: metadata.labels, annotations },
    spec: { hostNetwork: spec.hostNetwork, containers: spec.containers?.map(({ ports }) => ({ ports })) },
    status: { phase: status?.phase, podIPs: status?.podIPs },
  };
}

/** A hand-written claim may give egress to any Service, so every Service keeps its selector. */
function trimForEgress({ metadata, spec: { type, selector, ports = [] }, status }: Service): Service {
  const spec = { selector, ports: orAbsent(ports.filter(({ protocol }) => protocol === 'UDP')) };
  if (!metadata.annotations?.[ServiceAnnotation.egress]) return { metadata: identityOf(metadata), spec };
  return {
    metadata: { ...identityOf(metadata), annotations: ofInterest(metadata.annotations) },
    spec: { ...spec, type },
    status: { loadBalancer: status?.loadBalancer },
  };
}

/** What an agent watches. None of it changes with a heartbeat or an acknowledgement of another agent. */
export class Caches {
  readonly bindings = new Store(Kinds.binding, (binding) =>
    binding.spec.moves ? { ...binding, spec: { ...binding.spec, moves: undefined } } : binding,
  );
  readonly pages = new Store(Kinds.page);
  readonly records = new Records(this.bindings, this.pages);
  readonly denyPages = new Store(Kinds.denyPage);
  readonly slices = new Store(Kinds.endpointSlice, trimSlice);
  /** Looks up EndpointSlices by the key of their Service. */
  readonly slicesOf = this.slices.index(serviceKeyOf);
  readonly ownPods = new Store(Kinds.pod, trimOwnPod);
  readonly ownPodsByUid = this.ownPods.index(({ metadata }) => metadata.uid);
  readonly services = new Store(Kinds.service, trimForEgress);
  readonly berthNodes = new Store(Kinds.berthNode);
  readonly bgpPeers = new Store(Kinds.bgpPeer, (peer) => ({ ...peer, status: undefined }));
  readonly dhcpLeases = new Store(Kinds.dhcpLease);
  readonly passwords = new Store(Kinds.secret);
  readonly ownNode = new Store(Kinds.node);
  readonly ciliumConfig = new Store(Kinds.configMap);
  /** Resolves once every list that the node's rules depend on is complete. */
  readonly listed = Promise.all(
    [
      this.bindings,
      this.pages,
      this.denyPages,
      this.slices,
      this.ownPods,
      this.services,
      this.berthNodes,
      this.bgpPeers,
      this.passwords,
      this.ownNode,
      this.ciliumConfig,
    ].map((store) => store.listed),
  );

  /** An entry's source ranges, narrowed to those of its address's pool. */
  admittedBy({ address, entry }: StoredEntry): string[] | undefined {
    return withinPool(entry.sourceRanges, this.bindings.get(bindingName(address))?.spec.sourceRanges);
  }

  follow(follow: Follow, settings: NodeSettings & { namespace: string }): void {
    const { namespace, nodeName, ciliumNamespace = SYSTEM_NAMESPACE } = settings;
    void follow(this.ciliumConfig, { namespace: ciliumNamespace, fieldSelector: `metadata.name=${CILIUM_CONFIG}` });
    void follow(this.bindings);
    void follow(this.pages);
    void follow(this.denyPages);
    void follow(this.slices, { labelSelector: Label.serviceName });
    void follow(this.ownPods, { fieldSelector: `spec.nodeName=${nodeName}` });
    void follow(this.services);
    void follow(this.berthNodes);
    void follow(this.bgpPeers);
    void follow(this.dhcpLeases);
    void follow(this.passwords, { namespace, fieldSelector: `metadata.name=${PASSWORDS_SECRET}` });
    void follow(this.ownNode, { fieldSelector: `metadata.name=${nodeName}` });
  }
}
