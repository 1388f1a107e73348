/** Checks for other load balancers in the cluster. */
import { Kinds } from '../../api/kinds.ts';
import { type Event, keyOf, type Workload } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import type { Reason } from '../../api/reasons.ts';
import { parseBoolean, someOf, tidy } from '../../api/values/text.ts';
import { isForAdopted, showsOtherBalancer } from '../../core/ipam/foreign.ts';
import type { Connection } from '../connection.ts';
import { flagOf, type Installation } from '../installation.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

/** How long a RivalController Event counts as recent: twice the controller's longest back-off. */
const RIVALRY_MS = 600_000;
const MOVE_IN = 'finish the move in docs/migration.md, or give each a loadBalancerClass of its own';
const IF_GONE = `if that one is gone, add those Services' addresses to a pool, and take the label ${Label.adopt} off those pools`;

/** Other load balancers, recognized by their container image. */
const RIVALS = [
  {
    name: "k3s's ServiceLB",
    image: /klipper-lb/,
    fix: 'start every k3s server with --disable=servicelb',
    ignoresClasses: true,
  },
  { name: 'MetalLB', image: /metallb[/-](controller|speaker)/, fix: MOVE_IN },
  { name: 'kube-vip', image: /kube-vip/, fix: MOVE_IN },
  { name: 'PureLB', image: /purelb/, fix: MOVE_IN },
  { name: 'OpenELB', image: /openelb/, fix: MOVE_IN },
  { name: 'LoxiLB', image: /kube-loxilb/, fix: MOVE_IN },
];

export const containersOf = ({ spec }: Workload): Workload['spec']['template']['spec']['containers'] =>
  spec.replicas === 0 ? [] : spec.template.spec.containers;

const isEnvTrue = (workload: Workload, ...names: string[]): boolean =>
  containersOf(workload).some(({ env = [] }) =>
    env.some(({ name, value = '' }) => names.includes(name) && parseBoolean(value)),
  );

/** False for a kube-vip with neither `svc_enable` nor `--services`, which may be there only for the control plane's address. */
const servesServices = (workload: Workload): boolean =>
  !containersOf(workload).some(({ image }) => /kube-vip(-iptables)?[:@]/.test(image)) ||
  isEnvTrue(workload, 'svc_enable') ||
  containersOf(workload).some(({ args = [] }) => args.some((arg) => /^--services(=true)?$/.test(arg)));

const keepsToItsClass = (workload: Workload): boolean =>
  !!flagOf(workload, 'lb-class') || isEnvTrue(workload, 'lb_class_only', 'KUBEVIP_ENABLE_LOADBALANCERCLASS');

/** Returns the recent Events which report that another controller keeps rewriting a Service's status. */
export async function recentRivalries(connection: Connection, namespace?: string): Promise<Event[]> {
  const events = await connection.list(Kinds.event, {
    namespace,
    fieldSelector: `reason=${'RivalController' satisfies Reason}`,
  });
  return events.filter(({ lastTimestamp = '' }) => Date.now() - Date.parse(lastTimestamp) < RIVALRY_MS);
}

export function checkRivals(
  workloads: Workload[],
  rivalries: Event[],
  { serveUnclassed }: Installation,
  { services, pools, inventory }: Snapshot,
): Check {
  const name = 'Other balancers';
  const found = workloads.filter(servesServices).flatMap((workload) => {
    const rival = RIVALS.find(({ image }) => containersOf(workload).some((container) => image.test(container.image)));
    return rival ? { ...rival, workload } : [];
  });
  const contested = tidy(rivalries.map(({ involvedObject }) => keyOf(involvedObject)));
  const findings = [
    ...found.map((rival) => `${rival.name} runs as ${keyOf(rival.workload.metadata)}`),
    ...(contested.length > 0 ? [`another controller has lately rewritten the status of ${someOf(contested)}`] : []),
  ];
  const theirs = [...services].filter(([, service]) => showsOtherBalancer(service, inventory)).map(([key]) => key);
  theirs.push(...pools.filter(isForAdopted).map(({ metadata }) => `pool ${metadata.name}`));
  if (serveUnclassed && theirs[0])
    findings.push(`Berth leaves new Services with no class to another, because of ${someOf(theirs, 3)}`);
  if (findings.length === 0) return { name, level: 'ok', message: 'none is at work' };
  const takesNew = serveUnclassed && theirs.length === 0;
  const clashes =
    contested.length > 0 ||
    found.some((rival) => rival.ignoresClasses ?? (takesNew && !keepsToItsClass(rival.workload)));
  const fix = clashes
    ? tidy(found.map((rival) => rival.fix)).join('; ') || MOVE_IN
    : found[0]
      ? "keep their free addresses out of Berth's pools"
      : IF_GONE;
  return { name, level: clashes ? 'problem' : 'warning', message: someOf(findings), fix };
}
