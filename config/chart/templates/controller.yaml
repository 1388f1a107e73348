apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.selector" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "berth.selector" "controller" | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list "controller" .Values.controller) | nindent 6 }}
    spec:
      serviceAccountName: berth-controller
      {{- include "berth.scheduling" (list . .Values.controller) | nindent 6 }}
      {{- with .Values.controller.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- end }}
      {{- with .Values.controller.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "berth.selector" "controller" | nindent 20 }}
      {{- end }}
      containers:
        - name: controller
          {{- include "berth.image" . | nindent 10 }}
          args:
            - controller
            - --namespace={{ .Release.Namespace }}
            - --log-level={{ .Values.logLevel }}
            - --health-port=8081
            - --serve-unclassed={{ .Values.controller.serveUnclassed }}
            - --serve-tencent-clb={{ .Values.controller.serveTencentClb }}
            - --election-namespace={{ .Values.controller.electionNamespace }}
            - --election-seconds={{ .Values.controller.electionSeconds }}
            - --audit-seconds={{ .Values.controller.auditSeconds }}
            {{- if hasKey .Values.controller "rebalanceSeconds" }}
            - --rebalance-seconds={{ int .Values.controller.rebalanceSeconds }}
            {{- end }}
            {{- with .Values.controller.otherClasses }}
            - {{ printf "--other-classes=%s" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.controller.podRanges }}
            - {{ printf "--pod-ranges=%s" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%v" . | quote }}
            {{- end }}
          {{- with .Values.controller.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /healthz, port: 8081 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8081 }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.controller.resources }}
          {{- include "berth.unprivileged" 65532 | nindent 10 }}
{{- if .Values.controller.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: berth-controller, namespace: {{ .Release.Namespace }} }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "berth.selector" "controller" | nindent 6 }}
{{- end }}
