/**
 * Recovers the addresses and ports that a Service, pod or Gateway had before Berth's own objects were lost. A backup
 * keeps an object's annotations, but not its status.
 */
import * as z from 'zod';
import type { Pod, Resource, Service } from '../kubernetes.ts';
import type { Gateway } from '../gateway.ts';
import { LIMITS } from '../limits.ts';
import { Annotation, ServiceResult } from '../names.ts';
import { type Address, parsePrefixed } from '../values/address.ts';
import { parseList, tidy } from '../values/text.ts';
import { publishedEndpoints } from './pod-result.ts';

/** The object's owner can forge these values, so they grant only what the owner could request anyway. */
const formerSchema = z.object({
  /** For a pod, these are the published addresses, which may be `publishAs` values. */
  addresses: z.array(z.string().max(LIMITS.text)).min(1).max(LIMITS.addresses),
  /** Maps the pod's own port to the port on the VIP. */
  ports: z.record(z.string(), z.int().min(1).max(65535)).optional(),
});

export type PreviousAllocation = z.infer<typeof formerSchema>;

/** The addresses in a Service's annotation. */
export const annotatedAddresses = ({ metadata }: Service): Address[] =>
  parseList(metadata.annotations?.[ServiceResult.vip])
    .slice(0, LIMITS.addresses)
    .flatMap((text) => parsePrefixed(text)?.address ?? []);

export function formerOfService(service: Service): PreviousAllocation | undefined {
  const addresses = annotatedAddresses(service).map(({ text }) => text);
  return addresses.length > 0 ? { addresses } : undefined;
}

export const formerOfGateway = ({ status }: Gateway): PreviousAllocation | undefined =>
  formerSchema.safeParse({ addresses: status?.addresses?.map(({ value }) => value) }).data;

export function formerOfPod(pod: Pod): PreviousAllocation | undefined {
  const endpoints = publishedEndpoints(pod);
  if (endpoints.length === 0) return undefined;
  const ports = new Map(endpoints.map(({ targetPort, port }) => [targetPort, port]));
  const addresses = tidy(endpoints.map(({ address }) => address)).slice(0, LIMITS.addresses);
  return formerSchema.safeParse({ addresses, ports: Object.fromEntries([...ports].slice(0, LIMITS.portsPerPod)) }).data;
}

/**
 * Reads the copy kept on the claim. Berth rewrites the origin's own annotations while the pools are still missing, and
 * this copy survives that.
 */
export function formerOfClaim({ metadata }: Resource): PreviousAllocation | undefined {
  const text = metadata.annotations?.[Annotation.former];
  try {
    return text ? formerSchema.parse(JSON.parse(text)) : undefined;
  } catch {
    return undefined;
  }
}
