/** Adds notes about the input objects that no importer has read. */
import * as z from 'zod';
import { type InputObject, withoutEffect } from './source.ts';

/** Matches the kinds that come with any program's manifests and hold no load balancer settings. */
const IGNORED_KINDS =
  /^(Namespace|ServiceAccount|(Cluster)?Role(Binding)?|CustomResourceDefinition|Secret|Service|\w+WebhookConfiguration|NetworkPolicy|PodDisruptionBudget|(Pod|Service)Monitor|PrometheusRule|(Helm|OCI|Git)Repository)$/;

const releaseSchema = z.object({
  spec: z.object(
    withoutEffect(
      ...'chart chartRef interval timeout releaseName targetNamespace install upgrade dependsOn'.split(' '),
    ),
  ),
});

const HELM = 'helm template NAME CHART -f VALUES';
/** Maps a kind to the command that renders it into manifests. The empty kind stands for a file of Helm values. */
const RENDERERS: Record<string, string> = {
  '': HELM,
  HelmRelease: HELM,
  HelmChart: HELM,
  Application: 'argocd app manifests NAME',
  Kustomization: 'kubectl kustomize FOLDER',
};

export function accountFor(source: InputObject, origin: string): void {
  const { kind, isRead, isFound } = source;
  if (kind === 'HelmRelease' && isRead) source.read(releaseSchema);
  const isSearched = isFound && /^(Pod|DaemonSet|Deployment|ConfigMap)$/.test(kind);
  if (isRead || isSearched || IGNORED_KINDS.test(kind)) return;
  const renderer = RENDERERS[kind];
  source.leaveOut(
    renderer
      ? `as it ${kind ? 'only leads to manifests' : 'has no kind'}; render it first, as with: ${renderer} | berth import ${origin} -`
      : 'as Berth reads nothing from it',
  );
}
