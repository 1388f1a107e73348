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
          jsonPath: .status.summary.reason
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
                  description: The wanted address, at most one for each family. In CIDR form it also sets the prefix length. 0.0.0.0 asks
                    for a DHCP pool.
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
                deniedRanges:
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: CIDRs of the clients that are dropped, open connections included.
                connectionLimit:
                  type: integer
                  minimum: 1
                  maximum: 10000
                  description: The most open connections and UDP flows of one client. An IPv6 client is a /64.
                connectionRate:
                  type: integer
                  minimum: 1
                  maximum: 100000
                  description: The most new ones that one client begins in a second.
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
                      appProtocol:
                        type: string
                        maxLength: 253
                        description: Cookies apply only where this is http.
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
                    nodes:
                      type: object
                      properties:
                        selector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                              description: Labels that must all be present.
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    type: string
                                    description: The label.
                                  operator:
                                    type: string
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    description: How the label is tested.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                    description: The values for In and NotIn.
                                required:
                                  - key
                                  - operator
                              description: Tests that must all pass.
                          description: The nodes, by label.
                        prefer:
                          type: string
                          enum:
                            - ExternalIP
                            - InternalIP
                          description: "Which of a selected node's addresses is tried first. Default: ExternalIP."
                        addresses:
                          minItems: 1
                          maxItems: 256
                          type: array
                          items:
                            type: string
                            maxLength: 253
                          description: The nodes' addresses, in place of a selector.
                      description: Nodes. Honoured only in Berth's namespace and in kube-system.
                      x-kubernetes-validations:
                        - rule: has(self.selector) != has(self.addresses)
                          message: set exactly one of selector and addresses
                    gateway:
                      type: string
                      maxLength: 253
                      description: The Gateway that the claim was generated for. Its routes lead to the backends.
                  description: Where the traffic goes. With none, the claim only reserves its address.
                  x-kubernetes-validations:
                    - rule: "[has(self.service), has(self.pod), has(self.nodes), has(self.gateway)].exists_one(set, set)"
                      message: set exactly one of service, pod and nodes
                forwarding:
                  type: string
                  enum:
                    - KubeProxy
                    - Auto
                    - Direct
                    - NAT
                  description: "For backend.service and backend.gateway. Default: the pool's serviceForwarding."
                egress:
                  type: object
                  properties:
                    to:
                      minItems: 1
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        maxLength: 253
                      description: "CIDRs of the destinations. Default: all outside."
                  description: "For backend.service and backend.pod: the pods' connections to the outside leave from the address."
                hostname:
                  type: string
                  maxLength: 1024
                  description: Shown in the Service's status in place of the addresses. Berth then forwards every port itself.
                stickiness:
                  type: object
                  properties:
                    method:
                      type: string
                      maxLength: 1024
                      description: SourceBased or LbCookie.
                    params:
                      type: string
                      maxLength: 1024
                      description: LbCookie's key=value,... of cookie-name, mode, domain, nocache, indirect and postonly.
                  description: Keeps a client on one backend.
                proxyProtocol:
                  type: string
                  maxLength: 1024
                  description: "v1 or v2: backends get a PROXY header on each TCP connection."
                healthCheck:
                  type: object
                  properties:
                    protocol:
                      type: string
                      enum:
                        - TCP
                        - HTTP
                        - HTTPS
                      description: "HTTPS verifies no certificate. Default: TCP."
                    port:
                      type: integer
                      minimum: 1
                      maximum: 65535
                      description: "Default: the first TCP listener's target port."
                    path:
                      type: string
                      maxLength: 253
                      pattern: ^\/[\w./?=&%:@+,~-]*$
                      description: "What is fetched. Default: /."
                    expectedStatuses:
                      maxItems: 32
                      type: array
                      items:
                        type: integer
                        minimum: 100
                        maximum: 599
                      description: "The HTTP statuses that pass. Default: 200 to 399, and also 401 for /readyz over HTTPS."
                    interval:
                      type: string
                      pattern: ^([1-9]\d{2,4}ms|[1-9]\d{0,2}s)$
                      description: "How often a node is checked, and how long an answer may take; at least 100ms. Default: 1s."
                    healthyThreshold:
                      type: integer
                      minimum: 1
                      maximum: 100
                      description: "Passes in a row that bring a node back. Default: 2."
                    unhealthyThreshold:
                      type: integer
                      minimum: 1
                      maximum: 100
                      description: "Failures in a row that take a node out. Default: 2."
                  description: How node backends are checked.
              description: The address and ports that are wanted, and what is behind them.
              x-kubernetes-validations:
                - rule: "!has(self.backend) || !has(self.backend.pod) || !(has(self.sharingKey) || has(self.nodeName) ||
                    has(self.addresses))"
                  message: "pods share addresses that Berth picks: remove sharingKey, nodeName and addresses"
                - rule: "!has(self.backend) || !has(self.backend.pod) || !(has(self.hostname) || has(self.stickiness) ||
                    has(self.proxyProtocol))"
                  message: "a pod's ports are not proxied: remove hostname, stickiness and proxyProtocol"
                - rule: "!has(self.forwarding) || has(self.backend) && (has(self.backend.service) || has(self.backend.gateway))"
                  message: forwarding is for backend.service; a pod's follows its pool's podForwarding
                - rule: "!has(self.egress) || has(self.backend) && (has(self.backend.service) || has(self.backend.pod))"
                  message: egress is for backend.service and backend.pod
                - rule: "!has(self.healthCheck) || has(self.backend) && has(self.backend.nodes)"
                  message: healthCheck is for backend.nodes; pods have readiness probes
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
                      picked:
                        type: boolean
                        description: Berth chose it and no node has held it yet, so it is replaced if another machine has it.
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
                      appProtocol:
                        type: string
                        maxLength: 253
                        description: Cookies apply only where this is http.
                      unconfirmed:
                        type: boolean
                        description: "In a claim's status: the port is new, and not published yet."
                    required:
                      - name
                      - protocol
                      - port
                  description: The listeners that have a port.
                sourceRanges:
                  type: array
                  items:
                    type: string
                  description: The admitted clients, within the pool's sourceRanges. Absent admits all, and empty admits none.
                deniedRanges:
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: CIDRs of the clients that are dropped, open connections included.
                connectionLimit:
                  type: integer
                  minimum: 1
                  maximum: 10000
                  description: The most open connections and UDP flows of one client. An IPv6 client is a /64.
                connectionRate:
                  type: integer
                  minimum: 1
                  maximum: 100000
                  description: The most new ones that one client begins in a second.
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
                        description: Under direct forwarding, that node's address on the VIP's subnet, or its InternalIP for a routed VIP.
                      state:
                        type: string
                        enum:
                          - Terminating
                          - NotReady
                        description: Under direct forwarding, why it gets no new connections. It keeps those that it has.
                      ports:
                        type: object
                        additionalProperties:
                          type: integer
                          minimum: 1
                          maximum: 65535
                          description: A port.
                        description: A Service backend's port for each listener.
                      weight:
                        type: number
                        description: "Under a route: its part of its Service's weight. With 0 it gets no new connections."
                      portSet:
                        type: integer
                        minimum: 0
                        description: In place of ports, the index of its entry in status.portSets.
                      id:
                        type: string
                        description: What cookies and hashes know it by. It reveals no address.
                      healthy:
                        type: boolean
                        description: Whether a node passes the holder's health check.
                      failure:
                        type: string
                        description: Why it does not.
                    required:
                      - address
                  description: Where Berth itself forwards to, as many as fit.
                routes:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        description: The route, as Kind/namespace/name.
                      listeners:
                        type: array
                        items:
                          type: string
                        description: The listeners whose connections it gets.
                      services:
                        type: array
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              minimum: 0
                              description: Its share of the new connections.
                            key:
                              type: string
                              description: The Service, as namespace/name. Without one, that share is refused.
                            uid:
                              type: string
                              description: Its UID.
                            portName:
                              type: string
                              description: The name of its port.
                          required:
                            - weight
                        description: The route's backends.
                    required:
                      - name
                      - listeners
                      - services
                  description: "For a Gateway: the routes that get its listeners' traffic."
                forwarding:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum:
                        - KubeProxy
                        - Direct
                        - NAT
                        - Proxy
                      description: Who forwards, and how.
                    reason:
                      type: string
                      description: Why that mode is in effect.
                    local:
                      type: boolean
                      description: A node uses only its own backends, as the Service's policy is Local.
                    affinity:
                      type: boolean
                      description: All of a client's connections go to one backend.
                    affinitySeconds:
                      type: integer
                      minimum: 0
                      description: How long a client keeps that backend after its last new connection.
                    byClient:
                      type: boolean
                      description: All of a client's connections go to one node, which counts them.
                    routed:
                      type: boolean
                      description: Direct forwarding may cross a router, and then uses Berth's tunnel.
                    seed:
                      type: integer
                      minimum: 0
                      description: For a direct Service, the cluster's seed of the hash that spreads connections.
                  required:
                    - mode
                  description: The path that packets take.
                policy:
                  type: object
                  properties:
                    hostname:
                      type: string
                      description: The name in the Service's status.
                    sourceBased:
                      type: boolean
                      description: A hash of the client's address picks the backend.
                    cookie:
                      type: object
                      properties:
                        name:
                          type: string
                          description: The cookie's name.
                        mode:
                          type: string
                          enum:
                            - insert
                            - rewrite
                            - prefix
                          description: How the backend is written into it.
                        domain:
                          type: string
                          description: The cookie's domain.
                        nocache:
                          type: boolean
                          description: Replies that set it are marked private.
                        indirect:
                          type: boolean
                          description: The backend does not see it.
                        postonly:
                          type: boolean
                          description: Only replies to POST set it.
                      required:
                        - name
                        - mode
                      description: A cookie picks the backend, on HTTP listeners.
                    proxyProtocol:
                      type: string
                      enum:
                        - v1
                        - v2
                      description: The PROXY header that backends get.
                    healthCheck:
                      type: object
                      properties:
                        protocol:
                          type: string
                          enum:
                            - TCP
                            - HTTP
                            - HTTPS
                          description: "HTTPS verifies no certificate. Default: TCP."
                        port:
                          type: integer
                          minimum: 1
                          maximum: 65535
                          description: "Default: the first TCP listener's target port."
                        path:
                          type: string
                          maxLength: 253
                          pattern: ^\/[\w./?=&%:@+,~-]*$
                          description: "What is fetched. Default: /."
                        expectedStatuses:
                          maxItems: 32
                          type: array
                          items:
                            type: integer
                            minimum: 100
                            maximum: 599
                          description: "The HTTP statuses that pass. Default: 200 to 399, and also 401 for /readyz over HTTPS."
                        interval:
                          type: string
                          pattern: ^([1-9]\d{2,4}ms|[1-9]\d{0,2}s)$
                          description: "How often a node is checked, and how long an answer may take; at least 100ms. Default: 1s."
                        healthyThreshold:
                          type: integer
                          minimum: 1
                          maximum: 100
                          description: "Passes in a row that bring a node back. Default: 2."
                        unhealthyThreshold:
                          type: integer
                          minimum: 1
                          maximum: 100
                          description: "Failures in a row that take a node out. Default: 2."
                      description: How node backends are checked.
                  description: The last proxy settings that passed the checks of the controller.
                previousPolicy:
                  type: object
                  properties:
                    hostname:
                      type: string
                      description: The name in the Service's status.
                    sourceBased:
                      type: boolean
                      description: A hash of the client's address picks the backend.
                    cookie:
                      type: object
                      properties:
                        name:
                          type: string
                          description: The cookie's name.
                        mode:
                          type: string
                          enum:
                            - insert
                            - rewrite
                            - prefix
                          description: How the backend is written into it.
                        domain:
                          type: string
                          description: The cookie's domain.
                        nocache:
                          type: boolean
                          description: Replies that set it are marked private.
                        indirect:
                          type: boolean
                          description: The backend does not see it.
                        postonly:
                          type: boolean
                          description: Only replies to POST set it.
                      required:
                        - name
                        - mode
                      description: A cookie picks the backend, on HTTP listeners.
                    proxyProtocol:
                      type: string
                      enum:
                        - v1
                        - v2
                      description: The PROXY header that backends get.
                    healthCheck:
                      type: object
                      properties:
                        protocol:
                          type: string
                          enum:
                            - TCP
                            - HTTP
                            - HTTPS
                          description: "HTTPS verifies no certificate. Default: TCP."
                        port:
                          type: integer
                          minimum: 1
                          maximum: 65535
                          description: "Default: the first TCP listener's target port."
                        path:
                          type: string
                          maxLength: 253
                          pattern: ^\/[\w./?=&%:@+,~-]*$
                          description: "What is fetched. Default: /."
                        expectedStatuses:
                          maxItems: 32
                          type: array
                          items:
                            type: integer
                            minimum: 100
                            maximum: 599
                          description: "The HTTP statuses that pass. Default: 200 to 399, and also 401 for /readyz over HTTPS."
                        interval:
                          type: string
                          pattern: ^([1-9]\d{2,4}ms|[1-9]\d{0,2}s)$
                          description: "How often a node is checked, and how long an answer may take; at least 100ms. Default: 1s."
                        healthyThreshold:
                          type: integer
                          minimum: 1
                          maximum: 100
                          description: "Passes in a row that bring a node back. Default: 2."
                        unhealthyThreshold:
                          type: integer
                          minimum: 1
                          maximum: 100
                          description: "Failures in a row that take a node out. Default: 2."
                      description: How node backends are checked.
                  description: The earlier proxy settings, which stay in force until HAProxy has accepted those in policy.
                egress:
                  type: object
                  properties:
                    to:
                      type: array
                      items:
                        type: string
                      description: The destinations. Absent means all outside.
                    inside:
                      type: array
                      items:
                        type: string
                      description: The cluster's own addresses, as destinations and as next hops. Not kept for pods.
                    routed:
                      type: boolean
                      description: Replies may cross a router between the nodes, and then use Berth's tunnel.
                    nodes:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The node.
                          pods:
                            type: array
                            items:
                              type: string
                            description: The addresses of its pods, up to 4,096 in all.
                        required:
                          - name
                          - pods
                      description: The pods, by their node.
                  required:
                    - nodes
                  description: Whose connections leave from the address.
                portSets:
                  type: array
                  items:
                    type: object
                    additionalProperties:
                      type: integer
                      minimum: 1
                      maximum: 65535
                      description: A port.
                  description: The ports that backends have in common. It is used where they would list more than 4,096 in all.
                accepted:
                  description: The backend, pin, shareWith, forwarding, egress and proxy settings last accepted. They stay in force
                    through a refused edit.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                lostAddress:
                  type: string
                  description: The address that the condition AddressKept tells of.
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
                    reason:
                      type: string
                      description: The reason of the condition that matters most.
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
                  description: "Allocated: the request is met. Ready: the address is guarded, announced and forwarded. Where they apply,
                    PolicyAccepted, BackendsHealthy, BackendsAnswering, BackendsComplete, Uncontested, Egress and
                    AddressKept."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: The controller's report of what is in effect. The VipBinding is the record.
              x-kubernetes-map-type: atomic
          required:
            - spec
          description: A LoadBalancerClaim asks for an address and ports. Berth generates one for each Service and pod.
