{{- range $name, $spec := .Values.pools }}
---
apiVersion: berth.dev/v1alpha1
kind: VipPool
metadata: { name: {{ quote $name }} }
spec: {{ toJson $spec }}
{{- end }}
