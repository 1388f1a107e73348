# A public and an internal address for the API servers, one on each subnet of the control-plane nodes.
# Add both to the API servers' certSANs.
apiVersion: berth.dev/v1alpha1
kind: VipPool
metadata:
  name: api-servers
spec:
  addresses: [203.0.113.10, 192.0.2.50]
  autoAssign: false
  namespaces: [kube-system]
---
apiVersion: berth.dev/v1alpha1
kind: LoadBalancerClaim
metadata:
  name: api-public
  namespace: kube-system
spec:
  addresses: [203.0.113.10]
  listeners:
    - { name: api, protocol: TCP, port: 6443 }
  # The administrators, the nodes and the pods.
  sourceRanges: [198.51.100.0/24, 203.0.113.0/24, 10.244.0.0/16]
  backend:
    nodes:
      prefer: ExternalIP
      selector:
        matchExpressions:
          - { key: node-role.kubernetes.io/control-plane, operator: Exists }
  healthCheck: { protocol: HTTPS, path: /readyz }
---
apiVersion: berth.dev/v1alpha1
kind: LoadBalancerClaim
metadata:
  name: api-internal
  namespace: kube-system
spec:
  addresses: [192.0.2.50]
  listeners:
    - { name: api, protocol: TCP, port: 6443 }
    - { name: konnectivity, protocol: TCP, port: 8132 }
  # The nodes and the pods.
  sourceRanges: [192.0.2.0/24, 10.244.0.0/16]
  backend:
    nodes:
      prefer: InternalIP
      selector:
        matchExpressions:
          - { key: node-role.kubernetes.io/control-plane, operator: Exists }
  healthCheck: { protocol: HTTPS, port: 6443, path: /readyz }
