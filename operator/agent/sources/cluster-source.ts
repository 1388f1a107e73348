import type { VipBinding } from '../../api/binding.ts';
import { RECORD_FORMAT } from '../../api/entry.ts';
import { type Address, addressOfBinding, bindingName } from '../../api/values/address.ts';
import { faultsIn } from '../../core/forwarding/backend-faults.ts';
import { traitsOfCilium } from '../../core/forwarding/cilium.ts';
import type { Logger } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import { type DesiredState, OWN_NODE, type OwnNode, type Vip } from '../state/desired-state.ts';
import { ownNodeOf, peerOf, vipOf } from '../state/from-resources.ts';
import type { Caches } from './caches.ts';
import { EgressDirectory } from './egress-directory.ts';
import { NodeDirectory } from './node-directory.ts';
import { RouterDirectory } from './router-directory.ts';
import { RuleDirectory } from './rule-directory.ts';
import type { Source } from './source.ts';

const FORMAT_POLL_MS = 200;

function namedVipOf(binding: VipBinding): Vip | undefined {
  const vip = vipOf(binding);
  return vip && bindingName(vip.address) === binding.metadata.name ? vip : undefined;
}

/**
 * Whether this agent can read a VipBinding's entries. A released VipBinding has none, so its format does not matter.
 */
const isReadable = (binding: VipBinding): boolean =>
  binding.spec.format === RECORD_FORMAT || !!binding.spec.released || !namedVipOf(binding);

/** Fills the desired state from the API server once all lists are complete, and then applies each change. */
export class ClusterSource implements Source {
  readonly rules: RuleDirectory;
  readonly egress: EgressDirectory;
  /** Why the source is not feeding the desired state, although the API server answers. */
  problem?: string;
  readonly #caches: Caches;
  readonly #nodes: NodeDirectory;
  readonly #routers: RouterDirectory;
  readonly #self: string;
  readonly #log: Logger;
  #state?: DesiredState;

  /** Construct this before the caches fill. */
  constructor(caches: Caches, { nodeName, graceMs }: { nodeName: string; graceMs: number }, log: Logger) {
    [this.#caches, this.#self, this.#log] = [caches, nodeName, log];
    this.#nodes = new NodeDirectory(caches, graceMs);
    this.rules = new RuleDirectory(caches, this.#nodes, nodeName);
    this.egress = new EgressDirectory(caches, () => this.#state?.set('egress', OWN_NODE, this.egress.read()));
    this.#routers = new RouterDirectory(caches, (name) =>
      this.#state?.set('routers', name, this.#routers.routers.get(name)),
    );
    this.#nodes.onChange((name, node) => {
      if (name === nodeName) return;
      this.#state?.set('peers', name, node && peerOf(node.report));
      this.#state?.set('faults', name, node && faultsIn(node.report));
    });
    caches.denyPages.onChange((name, page) => this.#state?.set('denied', name, page?.spec));
    // A deleted Node is most likely created again, so its last known values stay in force.
    for (const store of [caches.ownNode, caches.ownPods, caches.ciliumConfig])
      store.onChange(() => this.#ownNodes().forEach((own) => this.#state?.set('self', OWN_NODE, own)));
    this.rules.onChange((key, now, before) => {
      const binding = caches.bindings.get(bindingName((now ?? before)!.stored.address));
      if (!binding || isReadable(binding)) this.#state?.set('claims', key, now?.rules);
    });
    caches.bindings.onChange((name, binding, before) => {
      const address = this.#state && addressOfBinding(name);
      if (!address || bindingName(address) !== name) return;
      if (binding && !isReadable(binding)) return this.#followKnown(this.#state!, address);
      this.#state?.set('vips', address.text, binding && vipOf(binding));
      // The rules were left as they were for as long as the VipBinding had another format.
      if (before && !isReadable(before)) this.#replace(this.#state!);
    });
  }

  async feed(state: DesiredState, signal: AbortSignal): Promise<void> {
    await this.#caches.listed;
    this.#log.info('the lists are complete');
    await this.#awaitFormat(state, signal);
    this.rules.start();
    this.#routers.recall(state.contents.routers);
    this.#replace(state);
    this.#state = state;
  }

  /** The rules in force stay until the controller has migrated every VipBinding, and its pages have arrived too. */
  async #awaitFormat(state: DesiredState, signal: AbortSignal): Promise<void> {
    const { bindings, records } = this.#caches;
    if (bindings.values().every(isReadable)) return;
    this.problem = `some VipBindings are not in format ${RECORD_FORMAT} yet; upgrade the controller`;
    this.#log.warn('the rules stay as they are', { cause: this.problem });
    const isMigrated = (binding: VipBinding): boolean =>
      isReadable(binding) && records.pagesOf(binding.metadata.name).length >= (binding.spec.pages ?? 0);
    while (!signal.aborted && !bindings.values().every(isMigrated)) {
      for (const { address } of state.contents.vips.values()) this.#followKnown(state, address);
      await sleep(FORMAT_POLL_MS, signal);
    }
    this.problem = undefined;
  }

  /**
   * Follows moves and releases of a known address, which are the same in every record format. The node takes no new
   * address, as it would have no rules for it.
   */
  #followKnown(state: DesiredState, address: Address): void {
    const binding = this.#caches.bindings.get(bindingName(address));
    const isKnown = binding && binding.metadata.uid === state.contents.vips.get(address.text)?.id;
    state.set('vips', address.text, isKnown ? vipOf(binding) : undefined);
  }

  #replace(state: DesiredState): void {
    const { bindings, pages, denyPages, ownPods } = this.#caches;
    if (!bindings.values().every(isReadable)) return;
    const egress = this.egress.read();
    const others = this.#nodes.keys().filter((name) => name !== this.#self);
    state.replace(
      {
        vips: new Map(
          bindings
            .values()
            .flatMap((binding) => namedVipOf(binding) ?? [])
            .map((vip) => [vip.address.text, vip]),
        ),
        claims: new Map(this.rules.keys().map((key) => [key, this.rules.get(key)!.rules])),
        denied: new Map(denyPages.values().map(({ metadata, spec }) => [metadata.name, spec])),
        peers: new Map(others.map((name) => [name, peerOf(this.#nodes.get(name)!.report)])),
        faults: new Map(
          others.flatMap((name) => {
            const faults = faultsIn(this.#nodes.get(name)!.report);
            return faults ? [[name, faults]] : [];
          }),
        ),
        routers: this.#routers.routers,
        self: new Map(this.#ownNodes().map((own) => [OWN_NODE, own])),
        egress: new Map(egress && [[OWN_NODE, egress]]),
      },
      () => ({ bindings: bindings.version, pages: pages.version, pods: ownPods.version }),
    );
  }

  /** This node as a list of one, which is empty while its Node object is deleted. */
  #ownNodes(): OwnNode[] {
    const { ownNode, ownPods, ciliumConfig } = this.#caches;
    const [cilium] = ciliumConfig.values().map(({ data }) => traitsOfCilium(data));
    return ownNode.values().map((node) => ({ ...ownNodeOf(node, () => ownPods.values()), cilium }));
  }
}
