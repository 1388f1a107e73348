/** What kube-vip's Services ask for that their pools must provide, or that Berth does differently. */
import * as z from 'zod';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { DHCP_ADDRESS, ForeignAnnotation, UNFOLLOWED_ANNOTATIONS } from '../../api/names.ts';
import { parseBoolean, parseList } from '../../api/values/text.ts';
import type { Source } from './sources.ts';
import { scalar, type Translation } from './translation.ts';

const serviceSchema = z.object({
  metadata: z.object({
    name: scalar,
    namespace: scalar.optional(),
    annotations: z.record(z.string(), scalar.nullable()).nullish(),
  }),
  spec: z.object({ type: z.string().optional(), loadBalancerIP: z.string().nullish() }).nullish(),
});

export function translateServices(sources: Source[], controlPlane: string[], { pools, notes }: Translation): void {
  for (const source of sources.filter(({ kind }) => kind === Kinds.service.kind)) {
    const { metadata, spec } = source.read(serviceSchema);
    if (spec?.type !== 'LoadBalancer') continue;
    const annotations = metadata.annotations ?? {};
    const note = (text: string): void => void notes.push(`Service ${keyOf(metadata)}: ${text}`);
    const addresses = parseList(
      ForeignAnnotation.addresses.map((key) => annotations[key]).find(Boolean) ?? spec.loadBalancerIP ?? '',
    );
    if (addresses.includes(DHCP_ADDRESS)) {
      if (!pools.some((pool) => pool.spec.dhcp && !pool.spec.namespaces))
        pools.push({ name: 'dhcp', spec: { dhcp: {}, autoAssign: false } });
      note('the DHCP server will see a new client, so its address may change');
    }
    for (const address of addresses.filter((each) => controlPlane.includes(each)))
      note(
        `it shares ${address} with the control plane; use berth manifest control-plane, and list the address in a pool`,
      );
    if (parseBoolean(annotations[ForeignAnnotation.egress] ?? ''))
      note(`${ForeignAnnotation.egress} keeps working, now for its pods on every node`);
    for (const [key, instead] of Object.entries(UNFOLLOWED_ANNOTATIONS))
      if (annotations[key]) note(`${key} is ignored: ${instead}`);
  }
}
