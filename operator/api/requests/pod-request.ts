/** Translates a pod, a game server's or any other, into the spec of its claim. */
import type { ClaimSpec, Listener, Protocol } from '../claim.ts';
import type { Pod } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import { Game, Label, PodAnnotation } from '../names.ts';
import type { PortRange } from '../pool.ts';
import { Problems } from './problems.ts';
import { requestedEgress } from './service-request.ts';
import { parseBoolean, parseChoice, parseList, parsePort, quote } from '../values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';

/**
 * kruise-game's webhook accepts only its own network plugins. Berth borrows this one, which leaves the network status
 * to another controller.
 */
const BORROWED_TYPE = 'TencentCloud-CLB';
const NETWORK_TYPES = ['Berth', 'CLB-Network'];
const CONF_NAMES = [
  'ClbIds',
  'Pools',
  'PortProtocols',
  'MinPort',
  'MaxPort',
  'BlockPorts',
  'SourceRanges',
  'DeniedRanges',
  'ConnectionLimit',
  'ConnectionRate',
  'Fixed',
  'Egress',
  'EgressTo',
  'AllowNotReadyContainers',
] as const;
type Conf = Partial<Record<(typeof CONF_NAMES)[number], string>>;

export interface PodRequest {
  spec: ClaimSpec;
  problems: Problems;
  /** The ports outlive the pod. */
  fixed: boolean;
  /** Whether the pod's traffic is cut. Obeyed even if the rest of the request is refused. Undefined if unparsable. */
  disabled?: boolean;
  isGameServer: boolean;
  /** kruise-game blocks each in-place update of the pod until Berth sets the label `updateBlocker` to false. */
  drivesUpdateHook: boolean;
}

function readListener(entry: string): Listener | undefined {
  const [ports = '', name = 'TCP', ...rest] = entry.split('/');
  const ends = ports.split('-').map(parsePort);
  const [first, last] = [ends[0], ends.at(-1)];
  const protocol = parseChoice<Protocol>(name, ['TCP', 'UDP', 'TCPUDP', 'SCTP']);
  if (!first || !last || first > last || last - first >= LIMITS.portsPerPod || !protocol) return undefined;
  if (rest.length > 0 || ends.length > 2) return undefined;
  return { name: String(first), protocol, targetPort: first, count: last > first ? last - first + 1 : undefined };
}

const startsIn = ({ targetPort: port = 0 }: Listener, { targetPort: first = 0, count = 1 }: Listener): boolean =>
  port >= first && port < first + count;

/** Entries for the same ports become one listener, so that a repeat takes no second port. */
function readListeners(source: string, text: string | undefined, problems: Problems): Listener[] | undefined {
  const listeners: Listener[] = [];
  const entries = parseList(text);
  if (entries.length === 0) problems.errors.push(`${source} is missing; list the pod's ports, like 7777/UDP,8080`);
  for (const entry of problems.list(source, entries, LIMITS.portsPerPod) ?? []) {
    const listener = readListener(entry);
    if (!listener) {
      const form = `a port or a range of up to ${LIMITS.portsPerPod}, then /TCP, /UDP, /TCPUDP or /SCTP`;
      problems.errors.push(`${source}: ${quote(entry)} is not ${form}`);
      continue;
    }
    const twin = listeners.find((each) => startsIn(each, listener) || startsIn(listener, each));
    const samePorts = twin?.name === listener.name && twin.count === listener.count;
    if (!twin) listeners.push(listener);
    else if (samePorts && twin.protocol === listener.protocol) continue;
    else if (samePorts && ![twin.protocol, listener.protocol].includes('SCTP')) twin.protocol = 'TCPUDP';
    else problems.errors.push(`${source}: ${quote(entry)} overlaps an earlier entry; list each port once`);
  }
  return orAbsent(listeners);
}

function readConf(text: string | undefined, problems: Problems): Conf {
  const conf: Conf = {};
  try {
    for (const { name, value } of (JSON.parse(text || 'null') ?? []) as { name: string; value?: string | number }[]) {
      const known = parseChoice(name, CONF_NAMES);
      if (!known)
        problems.warnings.push(
          `networkConf ${quote(name)} is unknown and ignored; the known ones are ${CONF_NAMES.join(', ')}`,
        );
      else if (value === undefined) conf[known] ??= '';
      else conf[known] = conf[known] === undefined ? `${value ?? ''}` : `${conf[known]},${value ?? ''}`;
    }
  } catch {
    problems.errors.push(`${Game.networkConf}: ${quote(text ?? '')} is not a JSON list of name and value pairs`);
  }
  return conf;
}

function readPortRange(conf: Conf, problems: Problems): PortRange | undefined {
  const ports = (name: keyof Conf, texts: string[]): number[] =>
    texts.flatMap((text) => {
      const port = parsePort(text);
      if (!port) problems.errors.push(`${name}: ${quote(text)} is not a port from 1 to 65535`);
      return port ?? [];
    });
  const [min, max] = (['MinPort', 'MaxPort'] as const).map(
    (name) => ports(name, conf[name]?.trim() ? [conf[name]] : [])[0],
  );
  const blocked = problems.list('BlockPorts', ports('BlockPorts', parseList(conf.BlockPorts)), LIMITS.poolEntries);
  if (!min || !max || min <= max) return min || max || blocked ? { min, max, blocked } : undefined;
  problems.errors.push(`MinPort ${min} exceeds MaxPort ${max}`);
  return undefined;
}

function readEgress({ Egress, EgressTo }: Conf, problems: Problems): ClaimSpec['egress'] {
  const [isOn, to] = [problems.flag('Egress', Egress), parseList(EgressTo)];
  if (isOn === false && to.length > 0) problems.warnings.push('EgressTo is ignored, because Egress is not true');
  return isOn ? { to: problems.texts('EgressTo', to, LIMITS.egressRanges) } : undefined;
}

function readGameServer({ metadata }: Pod, type: string): PodRequest {
  const problems = new Problems();
  const conf = readConf(metadata.annotations?.[Game.networkConf], problems);
  const spec: ClaimSpec = {
    pools: problems.texts('ClbIds', parseList([conf.ClbIds, conf.Pools].join()), LIMITS.pools),
    listeners: readListeners('PortProtocols', conf.PortProtocols, problems),
    portRange: readPortRange(conf, problems),
    ...problems.sourceRanges('SourceRanges', parseList(conf.SourceRanges)),
    ...problems.clientRules(conf, {
      deniedRanges: 'DeniedRanges',
      connectionLimit: 'ConnectionLimit',
      connectionRate: 'ConnectionRate',
    }),
    egress: readEgress(conf, problems),
    backend: { pod: metadata.name },
  };
  const drivesUpdateHook = type === BORROWED_TYPE && conf.AllowNotReadyContainers !== undefined;
  const disabled = problems.flag(Game.networkDisabled, metadata.labels?.[Game.networkDisabled]);
  spec.disabled ||= disabled !== false || undefined;
  const fixed = problems.flag('Fixed', conf.Fixed) ?? true;
  return { spec, problems, fixed, disabled, isGameServer: true, drivesUpdateHook };
}

function readExposed({ metadata }: Pod): PodRequest {
  const problems = new Problems();
  const annotations = metadata.annotations ?? {};
  const { endpoints, egressFrom, ...keys } = PodAnnotation;
  problems.warnOfUnknownKeys(annotations, Object.values(keys), [endpoints, egressFrom]);
  problems.warnOfNearMisses(annotations, Object.values(keys));
  const spec: ClaimSpec = {
    pools: problems.texts(keys.pools, parseList(annotations[keys.pools]), LIMITS.pools),
    listeners: readListeners(keys.listeners, annotations[keys.listeners], problems),
    ...problems.sourceRanges(keys.sourceRanges, parseList(annotations[keys.sourceRanges])),
    ...problems.clientRules(annotations, keys),
    egress: requestedEgress(annotations, problems),
    backend: { pod: metadata.name },
  };
  const disabled = problems.flag(keys.disabled, annotations[keys.disabled]);
  spec.disabled ||= disabled !== false || undefined;
  const fixed = problems.flag(keys.fixed, annotations[keys.fixed]) ?? true;
  const stable = !!metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === 'StatefulSet');
  if (fixed && !stable)
    problems.errors.push(`${keys.fixed} needs a pod with a stable name; use a StatefulSet or remove it`);
  return { spec, problems, fixed: fixed && stable, disabled, isGameServer: false, drivesUpdateHook: false };
}

/** Parses a pod's request. Returns undefined if the pod asks nothing of Berth. */
export function readPod(pod: Pod, serveTencentClb: boolean): PodRequest | undefined {
  const types = serveTencentClb ? [...NETWORK_TYPES, BORROWED_TYPE] : NETWORK_TYPES;
  const type = parseChoice(pod.metadata.annotations?.[Game.networkType] ?? '', types);
  if (type) return readGameServer(pod, type);
  return parseBoolean(pod.metadata.labels?.[Label.expose] ?? '') ? readExposed(pod) : undefined;
}
