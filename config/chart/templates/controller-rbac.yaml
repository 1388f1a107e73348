{{- $namespace := .Release.Namespace }}
{{- $election := .Values.controller.electionNamespace }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: berth-controller, namespace: {{ $namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: berth-controller }
rules:
  - { apiGroups: [""], resources: [services, pods], verbs: [get, list, watch] }
  - { apiGroups: [""], resources: [services/status, pods/status], verbs: [patch] }
  - { apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  # For the kubelets' Leases, which tell a dead agent from a node that is out of touch.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
  - { apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch] }
  - { apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gateways, tcproutes, udproutes, referencegrants], verbs: [list, watch] }
  - { apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status, gateways/status, tcproutes/status, udproutes/status], verbs: [update] }
  - { apiGroups: [game.kruise.io], resources: [gameserversets], verbs: [get] }
  - { apiGroups: [agones.dev], resources: [gameservers], verbs: [patch] }
  # It writes only the annotation berth.dev/default-forwarding.
  - { apiGroups: [berth.dev], resources: [vippools], verbs: [list, watch, patch] }
  - { apiGroups: [berth.dev], resources: [bgppeers], verbs: [list, watch] }
  - { apiGroups: [berth.dev], resources: [berthnodes], verbs: [list, watch, delete] }
  - { apiGroups: [berth.dev], resources: [loadbalancerclaims, vipbindings, listenerpages, denypages, dhcpleases], verbs: [get, list, watch, create, update, delete] }
  - { apiGroups: [berth.dev], resources: [vippools/status, loadbalancerclaims/status, vipbindings/status, bgppeers/status, dhcpleases/status], verbs: [update] }
---
{{ include "berth.binding" (list "ClusterRole" "berth-controller" "" "berth-controller" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-controller, namespace: {{ $namespace }} }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, delete] }
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch] }
  - { apiGroups: [""], resources: [secrets], verbs: [get] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [berth-bgp-passwords], verbs: [create, patch] }
---
{{ include "berth.binding" (list "Role" "berth-controller" $namespace "berth-controller" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-election, namespace: {{ $election }} }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-controller], verbs: [get, create, update] }
---
{{ include "berth.binding" (list "Role" "berth-election" $election "berth-controller" $namespace) }}
