{{- $exposed := or .Values.monitoring.exposeAgents .Values.monitoring.podMonitor }}
{{- $probeHost := ternary "" "127.0.0.1" $exposed | quote }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.selector" "agent" | nindent 4 }}
spec:
  # The new pod starts beside the old one, which runs the node until the new agent has proved that it can.
  {{- include "berth.surge" . | nindent 2 }}
  minReadySeconds: 5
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
      {{- if $exposed }}
      # Prometheus finds the port here. On the agent's container it would keep a second pod off the node.
      initContainers:
        - name: metrics-port
          {{- include "berth.image" . | nindent 10 }}
          command: ['true']
          ports:
            - { name: metrics, containerPort: {{ .Values.agent.healthPort }} }
          resources: {{ toJson .Values.agent.resources }}
          {{- include "berth.unprivileged" 65532 | nindent 10 }}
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
            {{- if not (dig "enabled" true .Values.proxy) }}
            - --proxy=false
            {{- end }}
            - --cilium-namespace={{ .Values.agent.ciliumNamespace | default "kube-system" }}
            - --started-file=/run/pod/started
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
          {{- end }}
          # Two pods of a node share the health port, so a file tells of this one.
          startupProbe:
            exec: { command: [test, -e, /run/pod/started] }
            initialDelaySeconds: 1
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 3600
          # Neither of these probes depends on the API server.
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
            - { name: pod, mountPath: /run/pod }
            - { name: cni-results, mountPath: /var/lib/cni/results, readOnly: true }
      volumes:
        - name: state
          hostPath: { path: /run/berth, type: DirectoryOrCreate }
        - name: pod
          emptyDir: {}
        - name: cni-results
          hostPath: { path: {{ .Values.agent.cniResults | default "/var/lib/cni/results" | quote }}, type: DirectoryOrCreate }
