{{- $namespace := .Release.Namespace }}
{{- if eq $namespace .Values.controller.electionNamespace }}
{{- fail "controller.electionNamespace must differ from the release's namespace, where the agents may write Leases" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: berth-agent, namespace: {{ $namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: berth-agent }
rules:
  - { apiGroups: [berth.dev], resources: [vipbindings, listenerpages, denypages, bgppeers, dhcpleases], verbs: [list, watch] }
  - { apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [cilium-config], verbs: [list, watch] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
  # Agents of release 0.2.0 still run under this role during an upgrade, and read the claims and the Leases.
  - { apiGroups: [berth.dev], resources: [loadbalancerclaims], verbs: [list, watch] }
  - { apiGroups: [berth.dev], resources: [berthnodes], verbs: [list, watch, create] }
  - { apiGroups: [berth.dev], resources: [vipbindings/status, berthnodes/status, dhcpleases/status], verbs: [update] }
---
{{ include "berth.binding" (list "ClusterRole" "berth-agent" "" "berth-agent" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-agent, namespace: {{ $namespace }} }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, patch] }
  - { apiGroups: [apps], resources: [daemonsets], resourceNames: [berth-agent], verbs: [get] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [berth-bgp-passwords], verbs: [list, watch] }
---
{{ include "berth.binding" (list "Role" "berth-agent" $namespace "berth-agent" $namespace) }}
{{- if and .Values.agent.ownLeaseOnly (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: berth-agent-lease }
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ $namespace }} }
    resourceRules:
      - { apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $namespace }}:berth-agent'
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
        .exists(node, object.metadata.name == 'berth-agent-' + node)
      message: an agent may write only the Lease of its own node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: berth-agent-lease }
spec: { policyName: berth-agent-lease, validationActions: [Deny] }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: berth-agent-node }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [berth.dev], apiVersions: ["*"], resources: [berthnodes, berthnodes/status], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $namespace }}:berth-agent'
  validations:
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent may write only the BerthNode of its own node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: berth-agent-node }
spec: { policyName: berth-agent-node, validationActions: [Deny] }
{{- end }}
