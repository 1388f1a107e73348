{{- if and .Values.gatewayClass (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: { name: {{ quote .Values.gatewayClass }} }
spec: { controllerName: berth.dev/gateway-controller }
{{- end }}
