{{- $metadata := dict "name" "berth" "namespace" .Release.Namespace "labels" .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: berth }
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      # The labels namespace, pod and node of a Service's series are not those of Berth's pod.
      honorLabels: true
      relabelings:
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node }
        # During an upgrade two pods lead to one agent. With the same labels they are one target.
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_container_init], regex: 'true', targetLabel: pod, replacement: berth-agent }
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (dict "name" "berth-dashboard" "labels" (dict "grafana_dashboard" "1")) $metadata | toJson }}
data:
  berth.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
