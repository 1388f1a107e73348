{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  # The agents use the host's network, which Pod Security allows only at this level.
  labels: { pod-security.kubernetes.io/enforce: privileged }
{{- end }}
