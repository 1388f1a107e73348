import { Kinds } from '../../api/kinds.ts';
import { planDenyPages } from '../../core/pools/deny-lists.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';

/** Reconciles a pool's DenyPages with its deny lists. */
export class DenyPageWriter {
  readonly #context: Context;
  /** For each pool, the versions of the objects that its pages were last planned from, and the errors found. */
  readonly #planned = new Map<string, { inputs: string; errors: string[] }>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Writes a pool's pages, and returns its deny lists' errors. A deleted pool's pages stay while its addresses do. */
  async write(name: string): Promise<string[]> {
    const { cluster, client } = this.#context;
    const [pool, known] = [cluster.pools.get(name), this.#planned.get(name)];
    const configMapOf = (each: string): ReturnType<typeof cluster.configMaps.get> =>
      cluster.configMaps.get(`${this.#context.settings.namespace}/${each}`);
    const stored = new Map(cluster.denyPagesOf(name).map((page) => [page.metadata.name, page]));
    const sources = [
      ...(pool?.spec.deniedRangesFrom ?? []).map((each) => configMapOf(each.trim())),
      ...stored.values(),
    ];
    const inputs = String([
      pool?.metadata.uid,
      pool?.metadata.generation,
      sources.map((each) => each?.metadata.resourceVersion),
    ]);
    if (known?.inputs === inputs) return known.errors;
    this.#planned.delete(name);
    if (!pool && cluster.bindingsDeniedBy(name).length > 0) return [];

    const { pages, errors } = planDenyPages({ name, spec: pool?.spec ?? {} }, [...stored.values()], configMapOf);
    for (const [pageName, spec] of pages) {
      const page = stored.get(pageName);
      if (same(spec, page?.spec)) continue;
      const draft = { metadata: page?.metadata ?? { name: pageName }, spec };
      cluster.denyPages.learn(
        await (page ? client.replace(Kinds.denyPage, draft) : client.create(Kinds.denyPage, draft)),
      );
    }
    for (const [pageName, page] of stored) if (!pages.has(pageName)) await client.delete(Kinds.denyPage, page);
    if (pool) this.#planned.set(name, { inputs, errors });
    return errors;
  }
}
