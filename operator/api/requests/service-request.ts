/** Translates a Service into the spec of its claim. */
import { type Address, parseAddresses, parsePrefixed } from '../values/address.ts';
import type { ActiveListener, ClaimSpec } from '../claim.ts';
import type { Labels, Service } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import {
  CLEANUP_FINALIZER,
  ClientAnnotation,
  ForeignAnnotation,
  Label,
  LOAD_BALANCER_CLASS,
  ServiceAnnotation,
  ServiceResult,
  UNFOLLOWED_ANNOTATIONS,
} from '../names.ts';
import type { Scheme } from '../pool.ts';
import { forwardingSchema } from '../schema/common.ts';
import { Problems } from './problems.ts';
import { parseBoolean, parseChoice, parseList, quote, tidy } from '../values/text.ts';

/** Which Services are Berth's, besides those of its own class. */
export interface Classes {
  serveUnclassed: boolean;
  otherClasses?: string[];
}

export const isOwnClass = (name: string, { otherClasses = [] }: Classes): boolean =>
  name === LOAD_BALANCER_CLASS || otherClasses.includes(name);

/** Whether the Service is deleted, but kept by the finalizer of another load balancer, which may be long gone. */
export const awaitsCleanup = ({ metadata }: Service): boolean =>
  !!metadata.deletionTimestamp && !!metadata.finalizers?.includes(CLEANUP_FINALIZER);

/** Reads the adopt label: true to serve another load balancer's Service, false to leave it alone, else undefined. */
export function isAdopted({ metadata }: Service): boolean | undefined {
  const value = metadata.labels?.[Label.adopt] ?? '';
  return value === 'both' || parseBoolean(value);
}

export function isServed(service: Service, classes: Classes): boolean {
  const { metadata, spec } = service;
  if (spec.type !== 'LoadBalancer' || awaitsCleanup(service)) return false;
  const adopted = isAdopted(service);
  if (adopted !== undefined) return adopted;
  if (spec.loadBalancerClass) return isOwnClass(spec.loadBalancerClass, classes);
  return classes.serveUnclassed && !parseBoolean(metadata.annotations?.[ForeignAnnotation.ignore] ?? '');
}

/** The addresses in a Service's status, whoever wrote them. */
export const shownAddresses = (service: Service | undefined): Address[] =>
  parseAddresses(service?.status?.loadBalancer?.ingress?.map(({ ip }) => ip) ?? []);

/** The `externalIPs` of a Service, which kube-proxy serves whatever the Service's type is. */
export const externalAddresses = (service: Service | undefined): Address[] =>
  parseAddresses(service?.spec.externalIPs?.slice(0, LIMITS.externalIPs) ?? []);

/** The first of the annotations that has a value, as `[key, value]`. */
function firstOf(annotations: Labels, keys: readonly string[]): [string, string] {
  const key = keys.find((candidate) => annotations[candidate]?.trim()) ?? '';
  return [key, annotations[key]?.trim() ?? ''];
}

function requestedAddresses({ metadata, spec }: Service, problems: Problems): string[] | undefined {
  const [key, value] = firstOf(metadata.annotations ?? {}, [
    ServiceAnnotation.addresses,
    ...ForeignAnnotation.addresses,
  ]);
  const addresses = parseList(value || spec.loadBalancerIP);
  const field = parsePrefixed(spec.loadBalancerIP ?? '')?.address.text;
  if (key && field && !addresses.some((text) => parsePrefixed(text)?.address.text === field)) {
    problems.warnings.push(`spec.loadBalancerIP ${field} is ignored, because the annotation ${key} asks for another`);
  }
  return problems.texts(key || 'spec.loadBalancerIP', addresses, LIMITS.addresses);
}

function requestedScheme(value: string | undefined, problems: Problems): Scheme | undefined {
  if (!value?.trim()) return undefined;
  const scheme = parseChoice<Scheme>(value, ['Internal', 'Public']);
  if (!scheme) problems.errors.push(`${ServiceAnnotation.scheme}: ${quote(value)} is neither Internal nor Public`);
  return scheme;
}

function requestedForwarding(value: string | undefined, problems: Problems): ClaimSpec['forwarding'] {
  if (!value?.trim()) return undefined;
  const { options } = forwardingSchema;
  const mode = parseChoice(value, options);
  if (!mode) problems.errors.push(`${ServiceAnnotation.forwarding}: ${quote(value)} is none of ${options.join(', ')}`);
  return mode;
}

export function requestedEgress(annotations: Labels, problems: Problems): ClaimSpec['egress'] {
  const isOn = problems.flag(...firstOf(annotations, [ServiceAnnotation.egress, ForeignAnnotation.egress]));
  const [key, value] = firstOf(annotations, [ServiceAnnotation.egressTo, ForeignAnnotation.egressTo]);
  if (isOn) return { to: problems.texts(key, parseList(value), LIMITS.egressRanges) };
  if (key && isOn === false)
    problems.warnings.push(`${key} is ignored, because ${ServiceAnnotation.egress} is not true`);
  return undefined;
}

/** One listener for each port of a Service. The limit on listeners is not checked here. */
export const listenersOf = ({ spec }: Service): ActiveListener[] =>
  (spec.ports ?? []).map(({ name, protocol, port, appProtocol }) => ({
    name: name || String(port),
    protocol,
    port,
    // Dropping an overlong appProtocol is harmless, as only `http` means anything to Berth.
    appProtocol: appProtocol && appProtocol.length > LIMITS.text ? undefined : appProtocol,
  }));

export function readService(service: Service): { spec: ClaimSpec; problems: Problems } {
  const { metadata, spec } = service;
  const annotations = metadata.annotations ?? {};
  const problems = new Problems();
  problems.warnOfUnknownKeys(annotations, Object.values(ServiceAnnotation), Object.values(ServiceResult));
  problems.warnOfNearMisses(annotations, [
    ...Object.values(ServiceAnnotation),
    ...Object.values(ForeignAnnotation).flat(),
  ]);
  for (const [key, instead] of Object.entries(UNFOLLOWED_ANNOTATIONS))
    if (annotations[key]) problems.warnings.push(`${key} is ignored: ${instead}`);

  const text = (...keys: string[]): string | undefined => problems.text(...firstOf(annotations, keys)) || undefined;
  const list = (most: number, ...keys: string[]): string[] | undefined => {
    const [key, value] = firstOf(annotations, keys);
    return problems.texts(key, parseList(value), most);
  };
  const setting = (key: string): string | undefined => {
    const value = annotations[key]?.trim();
    return value && problems.text(key, value, LIMITS.setting);
  };
  const [method, params] = [ServiceAnnotation.stickinessMethod, ServiceAnnotation.stickinessParams].map(setting);
  const ranges = tidy(spec.loadBalancerSourceRanges ?? []);
  const [annotated, annotatedRanges] = firstOf(annotations, [
    ServiceAnnotation.sourceRanges,
    ForeignAnnotation.sourceRanges,
  ]);

  return {
    problems,
    spec: {
      pools: list(LIMITS.pools, ServiceAnnotation.pools, ...ForeignAnnotation.pools),
      scheme: requestedScheme(annotations[ServiceAnnotation.scheme], problems),
      addresses: requestedAddresses(service, problems),
      ipFamilies: spec.ipFamilies,
      ipFamilyPolicy: spec.ipFamilyPolicy,
      sharingKey: text(ServiceAnnotation.sharingKey, ...ForeignAnnotation.sharingKey),
      shareWith: list(LIMITS.namespaces, ServiceAnnotation.shareWith),
      nodeName: text(ServiceAnnotation.pinNode),
      ...(ranges.length > 0
        ? problems.sourceRanges('spec.loadBalancerSourceRanges', ranges)
        : problems.sourceRanges(annotated, parseList(annotatedRanges))),
      ...problems.clientRules(annotations, ClientAnnotation),
      listeners: problems.list('spec.ports', listenersOf(service), LIMITS.listeners),
      backend: { service: metadata.name },
      forwarding: requestedForwarding(annotations[ServiceAnnotation.forwarding], problems),
      egress: requestedEgress(annotations, problems),
      hostname: setting(ServiceAnnotation.hostname),
      stickiness: (method ?? params) === undefined ? undefined : { method, params },
      proxyProtocol: setting(ServiceAnnotation.proxyProtocol),
    },
  };
}
