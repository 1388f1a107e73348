/** Accounts for the objects of the input that no importer has taken. */
import * as z from 'zod';
import { type Source, withoutEffect } from './source.ts';

/** What comes with any program's manifest, and sets nothing of a load balancer. */
const PLUMBING =
  /^(Namespace|ServiceAccount|(Cluster)?Role(Binding)?|CustomResourceDefinition|Secret|Service|\w+WebhookConfiguration|NetworkPolicy|PodDisruptionBudget|(Pod|Service)Monitor|PrometheusRule|(Helm|OCI|Git)Repository)$/;

const releaseSchema = z.object({
  spec: z.object(
    withoutEffect(
      ...'chart chartRef interval timeout releaseName targetNamespace install upgrade dependsOn'.split(' '),
    ),
  ),
});

const HELM = 'helm template NAME CHART -f VALUES';
/** By kind, the command that makes manifests of it. Helm values have no kind. */
const RENDERERS: Record<string, string> = {
  '': HELM,
  HelmRelease: HELM,
  HelmChart: HELM,
  Application: 'argocd app manifests NAME',
  Kustomization: 'kubectl kustomize FOLDER',
};

export function accountFor(source: Source, origin: string): void {
  const { kind, isRead, isFound } = source;
  if (kind === 'HelmRelease' && isRead) source.read(releaseSchema);
  const isSearched = isFound && /^(Pod|DaemonSet|Deployment|ConfigMap)$/.test(kind);
  if (isRead || isSearched || PLUMBING.test(kind)) return;
  const renderer = RENDERERS[kind];
  source.leaveOut(
    renderer
      ? `as it ${kind ? 'only leads to manifests' : 'has no kind'}; render it first, as with: ${renderer} | berth import ${origin} -`
      : 'as Berth reads nothing from it',
  );
}
