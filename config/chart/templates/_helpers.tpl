{{/* Takes the component's name. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "berth.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion | toString }}
{{- $digest := .Values.image.digest | default "" -}}
image: {{ printf "%s:%s@%s" .Values.image.repository $tag $digest | trimSuffix "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes the component's name and its values. The selector's labels win. */}}
{{- define "berth.podMetadata" -}}
{{- $values := index . 1 -}}
labels: {{- merge (include "berth.selector" (index . 0) | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the root context and the component's values. */}}
{{- define "berth.scheduling" -}}
{{- $values := index . 1 -}}
priorityClassName: {{ quote $values.priorityClassName }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toJson }}
tolerations: {{ toJson $values.tolerations }}
imagePullSecrets: {{ toJson (index . 0).Values.image.pullSecrets }}
{{- end }}

{{/* Takes the kind of role, its name, its namespace, the service account and that account's namespace. */}}
{{- define "berth.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 0 }}Binding
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ . }}
  {{- end }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ index . 0 }}, name: {{ index . 1 }} }
subjects:
  - { kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ index . 4 }} }
{{- end }}

{{/* Takes the group id. */}}
{{- define "berth.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: {{ . }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: { type: RuntimeDefault }
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "berth.surge" -}}
updateStrategy:
  rollingUpdate: { maxSurge: {{ .Values.agent.maxSurge | default "5%" | toJson }}, maxUnavailable: 0 }
{{- end }}

{{/* For a pod with a folder on the host, which SELinux closes to ordinary containers. Other nodes ignore it. */}}
{{- define "berth.hostAccess" -}}
hostNetwork: true
securityContext:
  seLinuxOptions: { type: spc_t }
{{- end }}

{{- define "berth.networkAdmin" -}}
securityContext:
  # Kubernetes grants added capabilities to root alone.
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: { type: RuntimeDefault }
  capabilities: { drop: [ALL], add: [NET_ADMIN, NET_RAW] }
{{- end }}
