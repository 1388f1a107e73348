# Generated from operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loadbalancerclaims.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: LoadBalancerClaim
    plural: loadbalancerclaims
    shortNames:
      - lbc
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Address
          type: string
          jsonPath: .status.summary.addresses
        - name: Ports
          type: string
          jsonPath: .status.summary.ports
        - name: Pool
          type: string
          jsonPath: .status.summary.pools
        - name: Node
          type: string
          jsonPath: .status.node
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Forwarding
          type: string
          jsonPath: .status.forwarding.mode
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                pools:
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "The VipPools to draw from, tried in order. Default: those with autoAssign."
                scheme:
                  type: string
                  enum:
                    - Internal
                    - Public
                  description: "Only addresses of this scheme. Default: Internal, unless named."
                addresses:
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: The wanted address, at most one for each family. In CIDR form it also sets the prefix length.
                ipFamilies:
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    enum:
                      - IPv4
                      - IPv6
                  description: "The wanted families. Default: those of addresses, else IPv4."
                ipFamilyPolicy:
                  type: string
                  enum:
                    - SingleStack
                    - PreferDualStack
                    - RequireDualStack
                  description: PreferDualStack takes what there is. RequireDualStack takes both families or neither.
                sharingKey:
                  type: string
                  maxLength: 253
                  description: Claims with equal keys share an address, if their ports do not clash.
                shareWith:
                  maxItems: 1024
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: Other namespaces that may join this claim's address by key.
                nodeName:
                  type: string
                  maxLength: 253
                  description: Pins the address to this node. A pinned address does not fail over.
                sourceRanges:
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "CIDRs of the clients that are admitted. Default: all."
                disabled:
                  type: boolean
                  description: Keeps the address and the ports, and cuts the traffic.
                listeners:
                  maxItems: 2048
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: Unique in the claim.
                      protocol:
                        type: string
                        enum:
                          - TCP
                          - UDP
                          - TCPUDP
                          - SCTP
                        description: TCPUDP is one port for both.
                      port:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The port on the address. A pod's listener may omit it, to have one allocated.
                      targetPort:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: "The pod's port, or the backend Service's port. Default: the same as port."
                      count:
                        type: integer
                        minimum: 1
                        maximum: 1024
                        description: "How many consecutive ports. Default: 1."
                    required:
                      - name
                      - protocol
                  description: The ports that answer. Everything else on the address is dropped.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                portRange:
                  type: object
                  properties:
                    min:
                      type: integer
                      minimum: 1
                      maximum: 65535
                      description: The lowest port.
                    max:
                      type: integer
                      minimum: 1
                      maximum: 65535
                      description: The highest port, inclusive.
                    blocked:
                      maxItems: 4096
                      type: array
                      items:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: A port.
                      description: Ports that are never handed out.
                  x-kubernetes-validations:
                    - rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                      message: min must not exceed max
                  description: Narrows the pool's listener ports.
                backend:
                  type: object
                  properties:
                    service:
                      type: string
                      maxLength: 253
                      description: A Service in the claim's namespace.
                    pod:
                      type: string
                      maxLength: 253
                      description: A pod in the claim's namespace, labelled berth.dev/expose.
                  description: Where the traffic goes. With none, the claim only reserves its address.
                  x-kubernetes-validations:
                    - rule: has(self.service) != has(self.pod)
                      message: set exactly one of service and pod
              description: The address and ports that are wanted, and what is behind them.
              x-kubernetes-validations:
                - rule: "!has(self.backend) || !has(self.backend.pod) || !(has(self.sharingKey) || has(self.nodeName) ||
                    has(self.addresses))"
                  message: "pods share addresses that Berth picks: remove sharingKey, nodeName and addresses"
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: 0
                  description: The generation that this status describes.
                addresses:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                        description: The address.
                      prefixLength:
                        type: integer
                        minimum: 0
                        description: The prefix length, if the claim asked for one.
                      pool:
                        type: string
                        description: The pool that it was drawn from.
                      scheme:
                        type: string
                        enum:
                          - Internal
                          - Public
                        description: The scheme that it was granted as.
                      sharingKey:
                        type: string
                        description: The key that it was granted under.
                      publishAs:
                        type: string
                        description: What clients are told in its place.
                    required:
                      - address
                      - pool
                      - scheme
                  description: The addresses that the claim has.
                listeners:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        description: The listener's name.
                      protocol:
                        type: string
                        enum:
                          - TCP
                          - UDP
                          - TCPUDP
                          - SCTP
                        description: TCPUDP is one port for both.
                      port:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The first port on the address.
                      targetPort:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The pod's first port.
                      count:
                        type: integer
                        minimum: 1
                        maximum: 1024
                        description: "How many consecutive ports. Default: 1."
                      unconfirmed:
                        type: boolean
                        description: The port is new, and not to be published yet.
                    required:
                      - name
                      - protocol
                      - port
                  description: The listeners that have a port.
                sourceRanges:
                  type: array
                  items:
                    type: string
                  description: The admitted clients. Absent admits all, and empty admits none.
                backends:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                        description: The backend's address.
                      node:
                        type: string
                        description: The node that it runs on.
                      via:
                        type: string
                        description: Under direct forwarding, that node's address on the VIP's subnet.
                      ports:
                        type: object
                        additionalProperties:
                          type: integer
                          minimum: 1
                          maximum: 65535
                          description: A port.
                        description: A Service backend's port for each listener.
                    required:
                      - address
                  description: Where Berth itself forwards to.
                forwarding:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum:
                        - KubeProxy
                        - Direct
                        - NAT
                      description: Who forwards, and how.
                    reason:
                      type: string
                      description: Why that mode is in effect.
                    local:
                      type: boolean
                      description: A node uses only its own backends, as the Service's policy is Local.
                  required:
                    - mode
                  description: The path that packets take.
                node:
                  type: string
                  description: The node that holds the first address. Not kept for pods.
                summary:
                  type: object
                  properties:
                    addresses:
                      type: string
                      description: The addresses.
                    ports:
                      type: string
                      description: The ports.
                    pools:
                      type: string
                      description: The pools.
                  required:
                    - addresses
                    - ports
                    - pools
                  description: The lists above as text, for the columns of kubectl get.
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: The cause, as one word.
                      message:
                        type: string
                        description: The cause and the way out.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the status last changed.
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                  description: "Allocated: the request is met. Ready: the address is guarded, announced and forwarded."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: What is in effect, written by the controller. Agents read nothing else of a claim.
          required:
            - spec
          description: A LoadBalancerClaim asks for an address and ports. Berth generates one for each Service and pod.
