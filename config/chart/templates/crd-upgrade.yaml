{{- if .Values.upgradeCrds }}
{{- $namespace := .Release.Namespace }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: berth-crds, namespace: {{ $namespace }}, annotations: {{ toJson $hook }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: berth-crds, annotations: {{ toJson $hook }} }
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [vippools.berth.dev, loadbalancerclaims.berth.dev, vipbindings.berth.dev, listenerpages.berth.dev, denypages.berth.dev, berthnodes.berth.dev, bgppeers.berth.dev, dhcpleases.berth.dev]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: berth-crds, annotations: {{ toJson $hook }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-crds }
subjects:
  - { kind: ServiceAccount, name: berth-crds, namespace: {{ $namespace }} }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: berth-crds
  namespace: {{ $namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: berth-crds
      restartPolicy: Never
      {{- include "berth.scheduling" (list . .Values.controller) | nindent 6 }}
      containers:
        - name: crds
          {{- include "berth.image" . | nindent 10 }}
          args: [apply-crds]
          resources: {{ toJson .Values.controller.resources }}
          {{- include "berth.unprivileged" 65532 | nindent 10 }}
{{- end }}
