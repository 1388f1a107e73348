{{- /* An upgrade from release 0.1.0 with --reuse-values has none of these, not even their defaults. */}}
{{- $bgp := .Values.bgp | default dict }}
{{- if dig "enabled" true $bgp }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-bgp
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.selector" "bgp" | nindent 4 }}
spec:
  # Time for a node's sessions to return, before the next node's end.
  minReadySeconds: 10
  {{- include "berth.surge" . | nindent 2 }}
  selector:
    matchLabels: {{- include "berth.selector" "bgp" | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list "bgp" .Values.agent) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "berth.hostAccess" . | nindent 6 }}
      terminationGracePeriodSeconds: 5
      {{- include "berth.scheduling" (list . .Values.agent) | nindent 6 }}
      {{- with .Values.agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: bird
          {{- include "berth.image" . | nindent 10 }}
          command: [berth-bgp, /run/berth/bgp]
          lifecycle:
            # Routers keep the routes of a pod that is replaced. On a plain SIGTERM, as at a reboot, BIRD withdraws them.
            # The pause lets the agent withdraw them first, if the whole node is shutting down.
            # A pod that still waits for another's BIRD must not end that one.
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - 'read name </proc/1/comm; [ "$name" = bird ] && sleep 1 && birdc -s /run/berth/bgp/bird.ctl graceful restart; true'
          resources: {{ $bgp.resources | default (dict "requests" (dict "cpu" "100m" "memory" "16Mi")) | toJson }}
          {{- include "berth.networkAdmin" . | nindent 10 }}
          volumeMounts:
            - { name: bgp, mountPath: /run/berth/bgp }
      volumes:
        - name: bgp
          hostPath: { path: /run/berth/bgp, type: DirectoryOrCreate }
{{- end }}
