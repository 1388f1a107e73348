/** Translates the settings of kube-vip's container, except those for BGP. */
import type { Selector } from '../../api/pool.ts';
import { parseList, tidy } from '../../api/values/text.ts';
import { anyOf } from './fields.ts';
import type { Environment } from './kube-vip-environment.ts';
import { classNote } from './workload.ts';

export const KUBE_VIP_CLASS = 'kube-vip.io/kube-vip-class';

/** Matches the settings for kube-vip's own operation and leader election, which Berth does not need. */
const INTERNAL =
  /^(vip_(leaderelection|lease|renewdeadline|retryperiod|nodename|loglevel)|svc_(election|leasename)|cp_namespace|prometheus_server|--(prometheus|lease|log$|nodeName|namespace)|KUBERNETES_)/;

/** The interface that Services' addresses go on at layer 2, unless kube-vip picks it. */
export function interfaceOf(environments: Environment[]): string | undefined {
  const names = environments.flatMap((env) => {
    const name = [env.get('vip_servicesinterface'), env.get('vip_interface')].find(Boolean);
    return env.isOn('vip_arp') && env.isOn('svc_enable') ? (name ?? 'auto') : [];
  });
  // Static pods can name a different interface on each node.
  const [only, other] = tidy(names);
  return other || only === 'auto' ? undefined : only;
}

/** The nodes on which kube-vip serves Services. */
export function nodesOf(environments: Environment[], notes: string[]): Selector | undefined {
  const serving = environments.filter((env) => env.isOn('svc_enable'));
  const selectors = serving.flatMap(({ nodeSelector }) => nodeSelector ?? []);
  return selectors.length < serving.length ? undefined : anyOf('node selectors', selectors, (note) => notes.push(note));
}

/** Returns the load balancer classes that kube-vip is configured for, and notes how to have Berth serve them. */
export function translateClasses(environments: Environment[], notes: string[]): string[] {
  const names = environments.map(
    (env) => env.get('lb_class_name') ?? (env.isOn('lb_class_only') ? KUBE_VIP_CLASS : ''),
  );
  notes.push(...tidy(names).map(classNote));
  return tidy(names);
}

/** Returns the control plane's addresses, and notes the command that takes them over. */
export function translateControlPlane(environments: Environment[], notes: string[]): string[] {
  const found = environments
    .filter((env) => env.isOn('cp_enable'))
    .map((env) => ({ address: env.get('address') ?? env.get('vip_address'), port: env.get('port') ?? '6443' }))
    .filter(({ address }) => address);
  const commands = found.map(
    ({ address, port }) => `berth manifest control-plane --address ${address} --ports ${port} --peers NODES`,
  );
  notes.push(...tidy(commands).map((command) => `for the control plane's address, run ${command}`));
  return tidy(found.flatMap(({ address }) => parseList(address)));
}

/** Notes the settings that were never read, so call it last. It gives only names, since a value may be a password. */
export function notesOnTheRest(environments: Environment[]): string[] {
  const names = tidy(environments.flatMap(({ unread }) => unread)).filter((name) => !INTERNAL.test(name));
  return names.length > 0
    ? [`these settings of kube-vip are left out, so check that you need none: ${names.join(', ')}`]
    : [];
}
