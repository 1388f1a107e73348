{{- $exposed := or .Values.monitoring.exposeAgents .Values.monitoring.podMonitor }}
{{- $probeHost := ternary "" "127.0.0.1" $exposed | quote }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.selector" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" "agent" | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list "agent" .Values.agent) | nindent 6 }}
    spec:
      serviceAccountName: berth-agent
      {{- include "berth.hostAccess" . | nindent 6 }}
      terminationGracePeriodSeconds: 5
      {{- include "berth.scheduling" (list . .Values.agent) | nindent 6 }}
      {{- with .Values.agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: agent
          {{- include "berth.image" . | nindent 10 }}
          args:
            - agent
            - --namespace={{ .Release.Namespace }}
            - --log-level={{ .Values.logLevel }}
            - --health-host={{ ternary "$(NODE_IP)" "127.0.0.1" $exposed }}
            - --health-port={{ .Values.agent.healthPort }}
            {{- range $name, $value := .Values.agent.timings }}
            - --{{ kebabcase $name }}={{ int $value }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          {{- range .Values.agent.extraEnv }}
            - {{ toJson . }}
          {{- end }}
          {{- if $exposed }}
            - name: NODE_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          ports:
            - { name: metrics, containerPort: {{ .Values.agent.healthPort }} }
          {{- end }}
          # Neither probe depends on the API server.
          livenessProbe:
            httpGet: { host: {{ $probeHost }}, path: /healthz, port: {{ .Values.agent.healthPort }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { host: {{ $probeHost }}, path: /readyz, port: {{ .Values.agent.healthPort }} }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.agent.resources }}
          {{- include "berth.networkAdmin" . | nindent 10 }}
          volumeMounts:
            - { name: state, mountPath: /run/berth }
            - { name: cni-results, mountPath: /var/lib/cni/results, readOnly: true }
      volumes:
        - name: state
          hostPath: { path: /run/berth, type: DirectoryOrCreate }
        - name: cni-results
          hostPath: { path: {{ .Values.agent.cniResults | default "/var/lib/cni/results" | quote }}, type: DirectoryOrCreate }
