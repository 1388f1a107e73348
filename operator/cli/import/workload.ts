/** Reads the DaemonSet, Deployment or static pod that runs another load balancer. */
import * as z from 'zod';
import { Kinds } from '../../api/kinds.ts';
import type { Selector } from '../../api/pool.ts';
import type { FieldPath } from '../../api/values/documents.ts';
import { allOf, anyOf, listOf, selector, text } from './fields.ts';
import { type InputObject, withoutEffect } from './source.ts';
import { scalar } from './translation.ts';

/** The label that control-plane nodes had before Kubernetes 1.24, and the one that they have now. */
const [MASTER, CONTROL_PLANE] = ['master', 'control-plane'].map((role) => `node-role.kubernetes.io/${role}`);
const OS = 'kubernetes.io/os';

const words = (list: string): string[] => list.trim().split(/\s+/);

const containerSchema = z.object({
  image: text,
  command: listOf(scalar),
  args: listOf(scalar),
  env: listOf(z.object({ name: z.string(), value: text, valueFrom: z.unknown().transform(Boolean).optional() })),
  ...withoutEffect(
    ...words(`name imagePullPolicy ports resources securityContext volumeMounts lifecycle livenessProbe readinessProbe
      startupProbe terminationMessagePath terminationMessagePolicy`),
  ),
});
const nodeAffinitySchema = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z
    .object({ nodeSelectorTerms: listOf(selector.pick({ matchExpressions: true })) })
    .nullish(),
});
const podSchema = z.object({
  ...withoutEffect('metadata'),
  spec: z.object({
    containers: z.array(containerSchema),
    nodeSelector: z.record(z.string(), scalar).nullish(),
    affinity: z
      .object({ nodeAffinity: nodeAffinitySchema.nullish(), ...withoutEffect('podAffinity', 'podAntiAffinity') })
      .nullish(),
    ...withoutEffect(
      ...words(`automountServiceAccountToken dnsPolicy enableServiceLinks hostAliases hostNetwork imagePullSecrets
        initContainers nodeName preemptionPolicy priority priorityClassName restartPolicy schedulerName securityContext
        serviceAccount serviceAccountName shareProcessNamespace terminationGracePeriodSeconds tolerations volumes`),
    ),
  }),
});
const templateSchema = z.object({
  spec: z.object({
    template: podSchema,
    ...withoutEffect(
      ...words(
        'selector replicas strategy updateStrategy revisionHistoryLimit progressDeadlineSeconds minReadySeconds',
      ),
    ),
  }),
});

export type Container = z.infer<typeof containerSchema>;

export interface ImportedWorkload {
  source: InputObject;
  containers: (Container & { path: FieldPath })[];
  /** The nodes that the workload may run on. */
  nodeSelector?: Selector;
}

/** A lenient schema with just enough to identify a container, since the object may belong to any program. */
const glanceSchema = z
  .array(z.object({ image: z.string().catch(''), env: z.array(z.object({ name: z.string() })).catch([]) }))
  .catch([]);

export type Glance = z.infer<typeof glanceSchema>[number];

function nodesOf(
  source: InputObject,
  { nodeSelector, affinity }: z.infer<typeof podSchema>['spec'],
): Selector | undefined {
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const names = ({ matchExpressions }: Selector, label?: string): boolean =>
    !!matchExpressions?.some(({ key }) => key === label);
  const current = terms.some((term) => names(term, CONTROL_PLANE))
    ? terms.filter((term) => !names(term, MASTER))
    : terms;
  // Drop the OS label, since Berth's agents run only on Linux anyway.
  const matchLabels = Object.fromEntries(Object.entries(nodeSelector ?? {}).filter(([key]) => key !== OS));
  return allOf(
    { matchLabels },
    anyOf('nodeSelectorTerms', current, (note) => source.note([], note)),
  );
}

/**
 * Finds the workloads with a container that `isTheirs` accepts. Skips a pod from the cluster that a controller owns,
 * since it repeats its DaemonSet or Deployment.
 */
export function workloadsIn(sources: InputObject[], isTheirs: (container: Glance) => boolean): ImportedWorkload[] {
  return sources.flatMap((source) => {
    const isPod = source.kind === Kinds.pod.kind;
    if (!isPod && ![Kinds.daemonSet.kind, Kinds.deployment.kind].includes(source.kind)) return [];
    const path = [...(isPod ? [] : ['spec', 'template']), 'spec', 'containers'];
    const theirs = glanceSchema.parse(source.at(path)).map(isTheirs);
    const owner = source.at(['metadata', 'ownerReferences', 0, 'kind']) ?? Kinds.node.kind;
    if (!theirs.includes(true) || (isPod && source.isFound && owner !== Kinds.node.kind)) return [];
    const { spec } = isPod ? source.read(podSchema) : source.read(templateSchema).spec.template;
    const containers = spec.containers.map((container, index) => ({ ...container, path: [...path, index] }));
    return { source, containers: containers.filter((_, index) => theirs[index]), nodeSelector: nodesOf(source, spec) };
  });
}

/** A container's flags as `[name, value]`. A boolean flag takes a value only after `=`, and is otherwise "true". */
export function flagsOf({ command, args }: Container, isSwitch: (name: string) => boolean): [string, string][] {
  const all = [...command, ...args];
  return all.flatMap((word, index): [string, string][] => {
    const [, name, value] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const next = all[index + 1];
    return name ? [[name, value ?? (isSwitch(name) || !next || next.startsWith('-') ? 'true' : next)]] : [];
  });
}

/** The note that tells the user to have Berth serve the old class, since a Service's class cannot be edited. */
export const classNote = (name: string): string =>
  `Services with the class ${name} become Berth's with the chart's value controller.otherClasses={${name}}`;
