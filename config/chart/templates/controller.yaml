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
      labels: {{- include "berth.selector" "controller" | nindent 8 }}
    spec:
      serviceAccountName: berth-controller
      priorityClassName: system-cluster-critical
      {{- include "berth.scheduling" (list . .Values.controller) | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "berth.selector" "controller" | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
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
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%v" . | quote }}
            {{- end }}
          livenessProbe:
            httpGet: { path: /healthz, port: 8081 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8081 }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.controller.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
