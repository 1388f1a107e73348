/** What a Service or pod had before Berth's own objects were lost. A backup keeps its annotations, and not its status. */
import * as z from 'zod';
import type { Pod, Resource, Service } from '../kubernetes.ts';
import type { Gateway } from '../gateway.ts';
import { LIMITS } from '../limits.ts';
import { Annotation, ServiceResult } from '../names.ts';
import { type Address, parsePrefixed } from '../values/address.ts';
import { parseList, tidy } from '../values/text.ts';
import { publishedEndpoints } from './pod-result.ts';

/** Its owner can write anything there, so it gains only what the owner could ask for. */
const formerSchema = z.object({
  /** For a pod, as its clients were told them. */
  addresses: z.array(z.string().max(LIMITS.text)).min(1).max(LIMITS.addresses),
  /** By the pod's own port. */
  ports: z.record(z.string(), z.int().min(1).max(65535)).optional(),
});

export type Former = z.infer<typeof formerSchema>;

/** The addresses in a Service's annotation. */
export const annotatedAddresses = ({ metadata }: Service): Address[] =>
  parseList(metadata.annotations?.[ServiceResult.vip])
    .slice(0, LIMITS.addresses)
    .flatMap((text) => parsePrefixed(text)?.address ?? []);

export function formerOfService(service: Service): Former | undefined {
  const addresses = annotatedAddresses(service).map(({ text }) => text);
  return addresses.length > 0 ? { addresses } : undefined;
}

export const formerOfGateway = ({ status }: Gateway): Former | undefined =>
  formerSchema.safeParse({ addresses: status?.addresses?.map(({ value }) => value) }).data;

export function formerOfPod(pod: Pod): Former | undefined {
  const endpoints = publishedEndpoints(pod);
  if (endpoints.length === 0) return undefined;
  const ports = new Map(endpoints.map(({ targetPort, port }) => [targetPort, port]));
  const addresses = tidy(endpoints.map(({ address }) => address)).slice(0, LIMITS.addresses);
  return formerSchema.safeParse({ addresses, ports: Object.fromEntries([...ports].slice(0, LIMITS.portsPerPod)) }).data;
}

/** The copy on a claim, which outlasts the annotations that Berth rewrites while the pools are still missing. */
export function formerOfClaim({ metadata }: Resource): Former | undefined {
  const text = metadata.annotations?.[Annotation.former];
  try {
    return text ? formerSchema.parse(JSON.parse(text)) : undefined;
  } catch {
    return undefined;
  }
}
