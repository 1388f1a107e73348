/** Translates the settings that MetalLB keeps on its speaker and controller workloads, not in its custom resources. */
import { Kinds } from '../../api/kinds.ts';
import type { Selector } from '../../api/pool.ts';
import { tidy } from '../../api/values/text.ts';
import { anyOf, type Note } from './fields.ts';
import type { InputObject } from './source.ts';
import { classNote, flagsOf, workloadsIn } from './workload.ts';

/** Matches the settings for MetalLB's own operation, logging and speaker discovery, which Berth does not need. */
const INTERNAL =
  /^(METALLB_|FRR|tls-|ml-|webhook-|cert-|metrics-cert|(health-probe-)?port$|log-level$|pprof|namespace$)/;

/** Notes the workloads' class and unsupported settings, and returns a selector for the nodes that run a speaker. */
export function translateWorkloads(sources: InputObject[], note: Note): Selector | undefined {
  const workloads = workloadsIn(
    sources,
    ({ image, env }) =>
      /metallb.*(speaker|controller)/.test(image) ||
      env.some(({ name }) => /^METALLB_(NODE_NAME|DEPLOYMENT)$/.test(name)),
  );
  const containers = workloads.flatMap((workload) => workload.containers);
  const flags = containers.flatMap((container) => flagsOf(container, (name) => name === 'ignore-exclude-lb'));
  for (const name of tidy(flags.flatMap(([flag, value]) => (flag === 'lb-class' ? value : [])))) note(classNote(name));
  const names = [...flags.map(([name]) => name), ...containers.flatMap(({ env }) => env.map(({ name }) => name))];
  const rest = tidy(names).filter((name) => name !== 'lb-class' && !INTERNAL.test(name));
  if (rest.length > 0) note(`these settings of MetalLB are left out, so check that you need none: ${rest.join(', ')}`);
  const speakers = workloads.filter(({ source }) => source.kind !== Kinds.deployment.kind);
  const selectors = speakers.flatMap(({ nodeSelector }) => nodeSelector ?? []);
  return selectors.length < speakers.length ? undefined : anyOf("speakers' node selectors", selectors, note);
}
