/** Finds the LoadBalancer Services in the input. Berth serves them unchanged, so no field is reported as left out. */
import * as z from 'zod';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { ofKind, text } from './fields.ts';
import type { InputObject } from './source.ts';
import { scalar } from './translation.ts';

const settings = z
  .record(z.string(), text)
  .nullish()
  .transform((all) =>
    Object.fromEntries(Object.entries(all ?? {}).filter(([key]) => /kube-vip|metallb|cilium|berth/.test(key))),
  );

const serviceSchema = z.object({
  metadata: z.object({ name: scalar, namespace: scalar.optional(), labels: settings, annotations: settings }),
  spec: z.object({ loadBalancerIP: text, loadBalancerClass: text }),
});

export interface FoundService {
  key: string;
  labels: Partial<Record<string, string | null>>;
  annotations: Partial<Record<string, string | null>>;
  spec: z.infer<typeof serviceSchema>['spec'];
}

export const servicesIn = (sources: InputObject[]): FoundService[] =>
  ofKind(sources, Kinds.service.kind).flatMap((source) => {
    if (source.at(['spec', 'type']) !== 'LoadBalancer') return [];
    const { metadata, spec } = source.read(serviceSchema);
    source.leaveOut();
    return { key: keyOf(metadata), labels: metadata.labels, annotations: metadata.annotations, spec };
  });
