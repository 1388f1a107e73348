{{- if dig "enabled" true .Values.proxy }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-proxy
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.selector" "proxy" | nindent 4 }}
spec:
  # Replacing a pod ends its connections, so an upgrade leaves that to the administrator.
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels: {{- include "berth.selector" "proxy" | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list "proxy" .Values.agent) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "berth.hostAccess" . | nindent 6 }}
      terminationGracePeriodSeconds: 5
      {{- include "berth.scheduling" (list . .Values.agent) | nindent 6 }}
      {{- with .Values.agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: proxy
          {{- include "berth.image" . | nindent 10 }}
          command: [berth-proxy, /run/berth/proxy]
          resources: {{ toJson .Values.proxy.resources }}
          # Through group 0 it shares its folder with the agent.
          {{- include "berth.unprivileged" 0 | nindent 10 }}
          volumeMounts:
            - { name: proxy, mountPath: /run/berth/proxy }
      volumes:
        - name: proxy
          hostPath: { path: /run/berth/proxy, type: DirectoryOrCreate }
{{- end }}
