apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels: { rbac.authorization.k8s.io/aggregate-to-view: "true" }
rules:
  - { apiGroups: [berth.dev], resources: [loadbalancerclaims], verbs: [get, list, watch] }
---
# For berth top, berth trace and the traffic in berth explain. Nobody is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-inspect, namespace: {{ .Release.Namespace }} }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
