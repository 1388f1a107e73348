/** Reads kube-vip's settings from its variables and flags, or from the values of its HelmRelease. */
import * as z from 'zod';
import type { Selector } from '../../api/pool.ts';
import type { FieldPath } from '../../api/values/documents.ts';
import { parseBoolean } from '../../api/values/text.ts';
import { text } from './fields.ts';
import type { InputObject } from './source.ts';
import { type Container, flagsOf, type Glance, workloadsIn } from './workload.ts';

/** Maps each boolean flag of kube-vip to its environment variable. */
const SWITCHES: Record<string, string> = {
  arp: 'vip_arp',
  bgp: 'bgp_enable',
  services: 'svc_enable',
  controlplane: 'cp_enable',
  multihop: 'bgp_multihop',
  lbClassOnly: 'lb_class_only',
  leaderElection: 'vip_leaderelection',
  servicesElection: 'svc_election',
};
const FLAGS: Record<string, string> = {
  ...SWITCHES,
  interface: 'vip_interface',
  serviceInterface: 'vip_servicesinterface',
  vip: 'vip_address',
  address: 'address',
  port: 'port',
  localAS: 'bgp_as',
  bgppeers: 'bgp_peers',
  peerAddress: 'bgp_peeraddress',
  peerAS: 'bgp_peeras',
  peerPass: 'bgp_peerpass',
  sourceIP: 'bgp_sourceip',
  sourceIF: 'bgp_sourceif',
  bgpRouterID: 'bgp_routerid',
  bgpHoldTimer: 'bgp_hold_time',
  bgpKeepAliveInterval: 'bgp_keepalive_interval',
  lbClassName: 'lb_class_name',
};
/** What kube-vip's chart sets unless the values say otherwise. */
const CHART_DEFAULTS = { vip_arp: 'true', svc_enable: 'true' };

const releaseSchema = z.object({
  spec: z.object({
    values: z.object({ env: z.record(z.string(), text), config: z.object({ address: text }).nullish() }),
  }),
});

interface Variable {
  name: string;
  value?: string | null;
  valueFrom?: boolean;
  path: FieldPath;
}

/** The settings of one kube-vip container. Error messages never quote a value, since it may hold a password. */
export class Environment {
  /** The nodes that the container may run on. */
  readonly nodeSelector?: Selector;
  readonly #source: InputObject;
  /** If two variables have the same name, the later one wins. */
  readonly #variables: Variable[];
  readonly #read = new Set<string>();

  constructor(source: InputObject, variables: Variable[], nodeSelector?: Selector) {
    [this.#source, this.#variables, this.nodeSelector] = [source, variables, nodeSelector];
  }

  /** The names of the settings that have not been read through `get`. */
  get unread(): string[] {
    return this.#variables.map(({ name }) => name).filter((name) => !this.#read.has(name));
  }

  get(name: string): string | undefined {
    this.#read.add(name);
    return this.#variables.findLast((each) => each.name === name)?.value?.trim() || undefined;
  }

  isOn(name: string): boolean {
    return !!parseBoolean(this.get(name) ?? '');
  }

  /** Whether the variable is set by `valueFrom`, so that its value is not in the manifest. */
  isIndirect(name: string): boolean {
    return this.#variables.some((each) => each.name === name && each.valueFrom);
  }

  refuse(name: string, cause: string): never {
    return this.#source.refuse(this.#variables.findLast((each) => each.name === name)?.path ?? [], `${name}: ${cause}`);
  }
}

const isSetting = (name: string): boolean => /^(vip_|(svc|cp|bgp)_enable$)/.test(name);

const isKubeVip = ({ image, env }: Glance): boolean =>
  /kube-vip(-iptables)?([:@]|$)/.test(image) || env.some(({ name }) => isSetting(name));

/** Lists a container's flags and variables. A variable overrides its flag, and repeated `--bgppeers` flags add up. */
function variablesOf(container: Container & { path: FieldPath }): Variable[] {
  const flags = flagsOf(container, (name) => Object.hasOwn(SWITCHES, name));
  const peers = flags.flatMap(([name, value]) => (name === 'bgppeers' ? value : [])).join();
  return [
    ...flags.map(([name, value]) => ({
      name: Object.hasOwn(FLAGS, name) ? FLAGS[name]! : `--${name}`,
      value: name === 'bgppeers' ? peers : value,
      path: [...container.path, 'args'],
    })),
    ...container.env.map((variable, index) => ({ ...variable, path: [...container.path, 'env', index] })),
  ];
}

function ofRelease(source: InputObject): Environment[] {
  const path = ['spec', 'values', 'env'];
  if (source.kind !== 'HelmRelease' || !Object.keys(source.at(path) ?? {}).some(isSetting)) return [];
  const { env, config } = source.read(releaseSchema).spec.values;
  const settings = Object.entries({ ...CHART_DEFAULTS, ...config, ...env });
  return [
    new Environment(
      source,
      settings.map(([name, value]) => ({ name, value, path: [...path, name] })),
    ),
  ];
}

export const environmentsIn = (sources: InputObject[]): Environment[] => [
  ...workloadsIn(sources, isKubeVip).flatMap(({ source, containers, nodeSelector }) =>
    containers.map((container) => new Environment(source, variablesOf(container), nodeSelector)),
  ),
  ...sources.flatMap(ofRelease),
];
