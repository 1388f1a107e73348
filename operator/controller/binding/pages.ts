/** Writes ListenerPages, which hold the entries of an address that are not in its VipBinding. */
import { type ClaimEntry, numberOfPage, pageName } from '../../api/entry.ts';
import { Kinds } from '../../api/kinds.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import type { Layout } from '../../core/records/pages.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Context } from '../context.ts';

export function storedLayoutOf(name: string, { bindings, records }: Cluster): Layout {
  const pages = records.pagesOf(name).map((page): [number, ClaimEntry[]] => [numberOfPage(page), page.spec.claims]);
  return new Map([[0, bindings.get(name)?.spec.claims ?? []], ...pages]);
}

/** Writes the pages that differ from the layout, and deletes those not in it. Returns whether anything changed. */
export async function writePages(address: Address, layout: Layout, { cluster, client }: Context): Promise<boolean> {
  const binding = bindingName(address);
  const stored = new Map(cluster.records.pagesOf(binding).map((page) => [page.metadata.name, page]));
  const wanted = new Map(
    [...layout].flatMap(([number, claims]) => (number > 0 ? [[pageName(binding, number), claims]] : [])),
  );
  const growth = (name: string): number => wanted.get(name)!.length - (stored.get(name)?.spec.claims.length ?? 0);
  const changed = [...wanted.keys()].filter((name) => !same(wanted.get(name), stored.get(name)?.spec.claims));
  // Write growing pages first, so that an entry that moves reaches its new page before it leaves the old one.
  for (const name of changed.sort((a, b) => growth(b) - growth(a))) {
    const page = stored.get(name);
    const draft = { metadata: page?.metadata ?? { name }, spec: { address: address.text, claims: wanted.get(name) } };
    cluster.pages.learn(await (page ? client.replace(Kinds.page, draft) : client.create(Kinds.page, draft)));
  }
  const unwanted = [...stored].filter(([name]) => !wanted.has(name));
  for (const [, page] of unwanted) await client.delete(Kinds.page, page);
  return changed.length + unwanted.length > 0;
}
