# Generated from config/chart by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vippools.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: VipPool
    plural: vippools
    shortNames:
      - vipp
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Addresses
          type: string
          jsonPath: .spec.addresses
        - name: IPv4-Used
          type: string
          jsonPath: .status.ipv4.used
        - name: IPv4-Free
          type: string
          jsonPath: .status.ipv4.free
        - name: IPv6-Used
          type: string
          jsonPath: .status.ipv6.used
        - name: IPv6-Free
          type: string
          jsonPath: .status.ipv6.free
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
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
                addresses:
                  minItems: 1
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: CIDRs, first-last ranges and single addresses, of either family.
                netbox:
                  type: object
                  properties:
                    url:
                      type: string
                      maxLength: 1024
                      pattern: ^https?:\/\/[^\s@?#]+$
                      description: NetBox's address, without /api. It may not carry a password.
                    secretName:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: A Secret in Berth's namespace, with the keys token and, if needed, ca.crt.
                    prefixes:
                      minItems: 1
                      maxItems: 64
                      type: array
                      items:
                        type: string
                        maxLength: 253
                      description: The prefixes to draw from, by CIDR, in order.
                    tag:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: "A tag's slug: draw from every prefix that has it."
                    vrf:
                      type: string
                      maxLength: 253
                      description: "The prefixes' VRF, by name. Default: the global table for prefixes, and any for tag."
                    tenant:
                      type: string
                      maxLength: 253
                      description: A tenant's slug. It is set on each record, and narrows what tag finds.
                  required:
                    - url
                    - secretName
                  description: Draws the addresses from NetBox.
                  x-kubernetes-validations:
                    - rule: has(self.prefixes) != has(self.tag)
                      message: set exactly one of prefixes and tag
                provisioner:
                  type: object
                  properties:
                    url:
                      type: string
                      maxLength: 1024
                      pattern: ^https?:\/\/[^\s@?#]+$
                      description: The provisioner's address, without /v1. It may not carry a password.
                    secretName:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: A Secret in Berth's namespace, with the keys token and, if needed, ca.crt.
                  required:
                    - url
                  description: Draws the addresses from a server that follows Berth's provisioner contract.
                dhcp:
                  type: object
                  description: Leases the addresses from the DHCP server on the pool's interface.
                exclude:
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: Addresses, CIDRs and ranges that get nothing new. Whoever is on one stays, so this also drains an address.
                autoAssign:
                  type: boolean
                  description: "Whether claims that name no pool draw from this one. Default: true."
                avoidBuggyIPs:
                  type: boolean
                  description: "Skip IPv4 addresses that end in .0 or .255. Default: false."
                priority:
                  type: integer
                  minimum: 0
                  description: "Pools are tried from the lowest number up, then by name. Default: last."
                scheme:
                  type: string
                  enum:
                    - Internal
                    - Public
                  description: "A Public address goes only to a claim that asks for that scheme, pool or address. Default: Internal."
                namespaces:
                  maxItems: 1024
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "Namespaces that may use the pool. Default: all."
                namespaceSelector:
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
                  description: Namespaces that may use the pool, besides those listed.
                claimSelector:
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
                  description: Claims that may use the pool. A Service's claim carries the Service's labels.
                nodeSelector:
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
                  description: "Nodes that may hold the addresses. Default: all."
                preferredNodes:
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    properties:
                      weight:
                        type: integer
                        minimum: 1
                        maximum: 100
                        description: From 1 to 100. A node scores the sum of the entries that match it.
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
                        description: The nodes.
                    required:
                      - weight
                      - selector
                  description: Of the nodes that may hold an address, those with the highest score are chosen first.
                perNamespace:
                  type: object
                  properties:
                    addresses:
                      type: integer
                      minimum: 0
                      description: Addresses of each family, for Services and hand-written claims.
                    ports:
                      type: integer
                      minimum: 0
                      description: Ports, for pods.
                  description: "The most that one namespace gets of this pool. Lowering it takes nothing away. Default: no limit."
                sourceRanges:
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "CIDRs of the clients that the addresses admit at most. A claim can only narrow them. Default: all."
                deniedRanges:
                  maxItems: 4096
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: CIDRs of the clients that are dropped, open connections included.
                deniedRangesFrom:
                  maxItems: 16
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "ConfigMaps in Berth's namespace with more of those, one on each line. A comment starts with # or ;."
                ping:
                  type: boolean
                  description: "Whether the addresses answer ping from the clients that they admit. Default: true."
                announce:
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    enum:
                      - L2
                      - BGP
                  description: "How the network learns where the addresses are. Default: [L2]. With [], something else routes them to the
                    nodes."
                bgp:
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    properties:
                      peers:
                        minItems: 1
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          maxLength: 253
                        description: "The BgpPeers that get the route. Default: all."
                      nodeSelector:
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
                        description: Narrows the pool's nodes to those that send the route.
                      communities:
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          maxLength: 253
                        description: Each like 65000:100, or 65000:1:2 for a large one, or no-export, no-advertise or graceful-shutdown.
                      localPref:
                        type: integer
                        minimum: 0
                        maximum: 4294967295
                        description: The local preference. Only iBGP carries it.
                        format: int64
                      med:
                        type: integer
                        minimum: 0
                        maximum: 4294967295
                        description: The multi-exit discriminator. The router prefers the lowest.
                        format: int64
                      prepend:
                        type: integer
                        minimum: 0
                        maximum: 16
                        description: How many more times localAsn is put in the path. Only eBGP carries it.
                      origin:
                        type: string
                        enum:
                          - IGP
                          - EGP
                          - Incomplete
                        description: "The origin attribute. Default: IGP."
                      weighted:
                        type: boolean
                        description: "Under the policy Local, sends each node's number of endpoints as its link bandwidth. Default: false."
                      standbys:
                        type: string
                        enum:
                          - MED
                          - Prepend
                        description: Has the router prefer the VipBinding's first node, by worsening the others' routes in this way.
                      claimSelector:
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
                        description: "The addresses that it is for, by their owner's labels. Default: all."
                      aggregationLength:
                        type: integer
                        minimum: 1
                        maximum: 32
                        description: "Sends the IPv4 prefix of this length around each address. Default: 32."
                      aggregationLengthV6:
                        type: integer
                        minimum: 1
                        maximum: 128
                        description: "The same for IPv6. Default: 128."
                  description: "The advertisements. Default: every node sends a plain route for each address to every BgpPeer."
                interface:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: "The interface for the addresses. Default: the one on their subnet, else the default route's."
                gateways:
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: "The router for replies on that interface, one for each family. Default: that of the interface's default
                    route, else the one that requests come from."
                failoverAfter:
                  type: string
                  pattern: ^[1-9]\d{0,4}(ms|s)$
                  description: "How much silence from its holder moves an address, from 30ms to 60s. Default: 100ms."
                announcementsPerSecond:
                  type: integer
                  minimum: 5
                  maximum: 10000
                  description: "The most ARP and neighbour discovery frames that a node sends in a second on the interface of these
                    addresses, for switches that limit them. Default: no limit."
                prefixLength:
                  description: "A number, or Interface for the interface's own mask. Default: 32 for IPv4 and 128 for IPv6."
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self >= 1 && self <= 128 : self == 'Interface'"
                      message: must be a number from 1 to 128, or Interface
                listenerPorts:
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
                  description: "The ports that pods get. Default: 20000 to 29999."
                podsPerAddress:
                  type: integer
                  minimum: 1
                  description: "Pods on one address before the next is used. Exceeded only when none is free. Default: 250."
                trustPodEndpoints:
                  type: boolean
                  description: "For a restore: a pod gets back any free address that its own annotation names. Default: false."
                serviceForwarding:
                  type: string
                  enum:
                    - KubeProxy
                    - Auto
                    - Direct
                    - NAT
                  description: "Who passes a Service's packets to its pods. Auto is Direct wherever that can work. Default:
                    status.defaultForwarding."
                podForwarding:
                  type: string
                  enum:
                    - Auto
                    - Direct
                    - NAT
                  description: How the holder passes packets to a pod's node. Auto, the default, is Direct wherever that can work.
                publishAs:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 253
                    description: An address or a host name.
                  description: For each VIP, the address or name that a pod's clients are told in its place.
              description: What may be handed out, to whom, and where it goes.
              x-kubernetes-validations:
                - rule: "[has(self.addresses), has(self.netbox), has(self.provisioner), has(self.dhcp)].exists_one(set, set)"
                  message: set exactly one of addresses, netbox, provisioner and dhcp
                - rule: "!has(self.bgp) || has(self.announce) && 'BGP' in self.announce"
                  message: bgp has no effect unless announce has BGP
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: 0
                  description: The generation that this status describes.
                defaultForwarding:
                  type: string
                  enum:
                    - Auto
                    - KubeProxy
                  description: "The mode with no serviceForwarding: Auto, or KubeProxy for a pool from release 0.2.0 or earlier."
                ipv4:
                  type: object
                  properties:
                    used:
                      type: string
                      description: Addresses in use. A decimal number.
                    free:
                      type: string
                      description: Addresses that can still be handed out; unknown for an outside source. A decimal number.
                    portsUsed:
                      type: integer
                      minimum: 0
                      description: Ports in use on the pods' addresses.
                    portsFree:
                      type: integer
                      minimum: 0
                      description: Ports still free on the pods' addresses.
                  required:
                    - used
                    - portsUsed
                    - portsFree
                  description: Usage of IPv4 addresses.
                ipv6:
                  type: object
                  properties:
                    used:
                      type: string
                      description: Addresses in use. A decimal number.
                    free:
                      type: string
                      description: Addresses that can still be handed out; unknown for an outside source. A decimal number.
                    portsUsed:
                      type: integer
                      minimum: 0
                      description: Ports in use on the pods' addresses.
                    portsFree:
                      type: integer
                      minimum: 0
                      description: Ports still free on the pods' addresses.
                  required:
                    - used
                    - portsUsed
                    - portsFree
                  description: Usage of IPv6 addresses.
                stranded:
                  type: integer
                  minimum: 0
                  description: Addresses in use that came from this pool, and are in no pool now.
                occupied:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                        description: The address.
                      mac:
                        type: string
                        description: The hardware address that answered for it.
                      since:
                        type: string
                        format: date-time
                        description: When that was found.
                    required:
                      - address
                      - mac
                  description: Addresses that another machine answers for. They are not picked for at least ten minutes.
                freed:
                  type: array
                  items:
                    type: string
                  description: The addresses released last, oldest first. They are reused last.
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
                  description: "Ready: the pool is valid, overlaps no other, and its outside source answers. While it is true, a reason
                    other than Valid is a warning."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: Usage and validity, written by the controller.
          required:
            - spec
          description: A VipPool lists the addresses that Berth may hand out.
---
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vipbindings.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: VipBinding
    plural: vipbindings
    shortNames:
      - vipb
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
          jsonPath: .spec.address
        - name: Pool
          type: string
          jsonPath: .spec.pool
        - name: Node
          type: string
          jsonPath: .status.node
        - name: Interface
          type: string
          jsonPath: .status.interface
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
          priority: 1
        - name: Intended
          type: string
          jsonPath: .spec.nodes
          priority: 1
        - name: Namespace
          type: string
          jsonPath: .spec.owner.namespace
          priority: 1
        - name: Claim
          type: string
          jsonPath: .spec.owner.name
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
                format:
                  type: integer
                  minimum: 0
                  description: The version of this format. It is absent from those that release 0.2.0 wrote.
                address:
                  type: string
                  maxLength: 253
                  description: The address. The VipBinding is named after it.
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: the address cannot change
                prefixLength:
                  type: integer
                  minimum: 1
                  maximum: 128
                  description: The prefix length on the interface.
                pool:
                  type: string
                  maxLength: 253
                  description: The pool that the address was drawn from.
                listedIn:
                  type: string
                  maxLength: 253
                  description: The pool that has the address now, if that is another. Its deny lists apply.
                sourceRanges:
                  type: array
                  items:
                    type: string
                  description: The pool's sourceRanges. No claim on the address admits a client outside them.
                owner:
                  type: object
                  properties:
                    namespace:
                      type: string
                      maxLength: 253
                      description: The claim's namespace.
                    name:
                      type: string
                      maxLength: 253
                      description: The claim's name.
                    uid:
                      type: string
                      maxLength: 253
                      description: The claim's UID.
                  required:
                    - namespace
                    - name
                    - uid
                  description: The claim that decides who may share the address. An address that pods share has none.
                claims:
                  type: array
                  items:
                    type: object
                    properties:
                      claim:
                        type: string
                        description: The claim, as namespace/name.
                      uid:
                        type: string
                        description: The claim's UID.
                      origin:
                        type: string
                        description: The UID of the Service that the claim was generated for.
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
                      accepted:
                        description: The backend, pin, shareWith, forwarding, egress and proxy settings last accepted. They stay in force
                          through a refused edit.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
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
                        description: The pod or the nodes. A Service's backends are in its EndpointSlices.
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
                      service:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The Service, in the claim's namespace.
                          uid:
                            type: string
                            description: Its UID.
                          portNames:
                            type: object
                            additionalProperties:
                              type: string
                            description: For each listener, the name of the Service's port.
                          avoidedNodes:
                            type: array
                            items:
                              type: string
                            description: Nodes whose agent's Lease has lapsed. Their pods keep their connections, and get no new ones.
                          excludedNodes:
                            type: array
                            items:
                              type: string
                            description: Such nodes that answer no heartbeat either. Their pods get no traffic.
                          table:
                            type: object
                            properties:
                              slots:
                                type: integer
                                minimum: 0
                                description: How many slots a flow's hash picks from.
                              holders:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    node:
                                      type: string
                                      description: The node.
                                    pods:
                                      type: array
                                      items:
                                        type: string
                                      description: The pods that it had then, each by a hash of its UID or by its address.
                                  required:
                                    - node
                                    - pods
                                description: The nodes that own some slots, or once did and may still have their connections.
                              ranges:
                                type: array
                                items:
                                  type: array
                                  items:
                                    type: integer
                                    minimum: 0
                                    description: A slot, or an index of holders.
                                description: "For each range of slots: its first slot, its owner, and then its earlier owners."
                            required:
                              - slots
                              - holders
                              - ranges
                            description: Under direct forwarding, which nodes have which connections.
                        required:
                          - name
                          - uid
                          - portNames
                        description: The Service whose endpoints Berth itself forwards to.
                      gateway:
                        type: object
                        properties:
                          avoidedNodes:
                            type: array
                            items:
                              type: string
                            description: Nodes whose agent's Lease has lapsed. Their pods keep their connections, and get no new ones.
                          excludedNodes:
                            type: array
                            items:
                              type: string
                            description: Such nodes that answer no heartbeat either. Their pods get no traffic.
                          uid:
                            type: string
                            description: The Gateway's UID.
                          tables:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                slots:
                                  type: integer
                                  minimum: 0
                                  description: How many slots a flow's hash picks from.
                                holders:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      node:
                                        type: string
                                        description: The node.
                                      pods:
                                        type: array
                                        items:
                                          type: string
                                        description: The pods that it had then, each by a hash of its UID or by its address.
                                    required:
                                      - node
                                      - pods
                                  description: The nodes that own some slots, or once did and may still have their connections.
                                ranges:
                                  type: array
                                  items:
                                    type: array
                                    items:
                                      type: integer
                                      minimum: 0
                                      description: A slot, or an index of holders.
                                  description: "For each range of slots: its first slot, its owner, and then its earlier owners."
                              required:
                                - slots
                                - holders
                                - ranges
                            description: Under direct forwarding, the table of each route.
                        required:
                          - uid
                        description: "For a Gateway: what its routes need besides their Services."
                      egress:
                        type: object
                        properties:
                          to:
                            type: array
                            items:
                              type: string
                            description: The destinations. Absent means all outside.
                          routed:
                            type: boolean
                            description: Replies may cross a router between the nodes, and then use Berth's tunnel.
                          service:
                            type: string
                            description: The Service whose selector picks the pods. Without one, it is the claim's pod.
                          since:
                            type: string
                            description: When the claim was made. Of two that select a pod, the older has it.
                          families:
                            type: array
                            items:
                              type: string
                            description: The families that the claim has an address of.
                          refused:
                            type: boolean
                            description: No pod can leave from the address, so their connections are dropped.
                          nodes:
                            type: array
                            items:
                              type: string
                            description: The nodes that need source ports.
                        required:
                          - since
                          - families
                          - nodes
                        description: Whose connections leave from the address.
                      podUid:
                        type: string
                        description: The UID of the pod that is the backend. The listeners end with that pod.
                      set:
                        type: string
                        description: The name of the pod's set, under which its traffic is counted.
                      policyRefusal:
                        type: string
                        description: Why HAProxy refuses the settings in policy.
                    required:
                      - claim
                      - uid
                      - pool
                      - scheme
                  description: The claims that have the address, and how each is forwarded. Pods' claims and large ones are in
                    ListenerPages.
                pages:
                  type: integer
                  minimum: 0
                  description: How many ListenerPages the address has.
                interface:
                  type: string
                  maxLength: 253
                  description: The interface, if the pool names one.
                gateway:
                  type: string
                  maxLength: 253
                  description: The router for replies, if the pool names one.
                offSubnet:
                  type: boolean
                  description: "No node is on the address's subnet: use the default route's interface."
                ping:
                  type: boolean
                  description: "The pool's ping. Default: true."
                announce:
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    enum:
                      - L2
                      - BGP
                  description: "The pool's announce. Default: [L2]."
                routing:
                  type: object
                  properties:
                    nodeSelector:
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
                      description: The pool's nodeSelector.
                    nodes:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The node.
                          endpoints:
                            type: integer
                            minimum: 0
                            description: How many endpoints it runs, if a route is weighted.
                        required:
                          - name
                      description: "Only these may send a route: the pinned node, those with local endpoints, or none if no endpoint is left."
                    noBackends:
                      type: boolean
                      description: No endpoint is left, so another site may serve the address.
                    routes:
                      type: array
                      items:
                        type: object
                        properties:
                          peers:
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 253
                            description: "The BgpPeers that get the route. Default: all."
                          nodeSelector:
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
                            description: Narrows the pool's nodes to those that send the route.
                          communities:
                            maxItems: 32
                            type: array
                            items:
                              type: string
                              maxLength: 253
                            description: Each like 65000:100, or 65000:1:2 for a large one, or no-export, no-advertise or graceful-shutdown.
                          localPref:
                            type: integer
                            minimum: 0
                            maximum: 4294967295
                            description: The local preference. Only iBGP carries it.
                            format: int64
                          med:
                            type: integer
                            minimum: 0
                            maximum: 4294967295
                            description: The multi-exit discriminator. The router prefers the lowest.
                            format: int64
                          prepend:
                            type: integer
                            minimum: 0
                            maximum: 16
                            description: How many more times localAsn is put in the path. Only eBGP carries it.
                          origin:
                            type: string
                            enum:
                              - IGP
                              - EGP
                              - Incomplete
                            description: "The origin attribute. Default: IGP."
                          weighted:
                            type: boolean
                            description: "Under the policy Local, sends each node's number of endpoints as its link bandwidth. Default: false."
                          standbys:
                            type: string
                            enum:
                              - MED
                              - Prepend
                            description: Has the router prefer the VipBinding's first node, by worsening the others' routes in this way.
                          prefixLength:
                            type: integer
                            minimum: 0
                            description: The length of an aggregate's prefix.
                      description: One for each of the pool's advertisements that applies.
                  required:
                    - routes
                  description: Present if a router may send the packets to any node. Each node works out its own routes from this.
                nodes:
                  maxItems: 3
                  type: array
                  items:
                    type: string
                    maxLength: 253
                  description: The intended holder, then up to two standbys. Without L2, the holder only reports on the address.
                staticPorts:
                  type: array
                  items:
                    type: integer
                    minimum: 1
                    maximum: 65535
                    description: A TCP port.
                  description: The control plane's static pods hold the address, and have these ports. The nodes only report on it.
                egress:
                  type: array
                  items:
                    type: object
                    properties:
                      node:
                        type: string
                        maxLength: 253
                        description: The node.
                      via:
                        type: string
                        maxLength: 253
                        description: Its address that replies are handed to.
                      firstPort:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The first of its 1,024 source ports.
                    required:
                      - node
                      - via
                      - firstPort
                  description: The source ports that each node's pods leave from.
                inside:
                  type: array
                  items:
                    type: string
                  description: "For egress: the cluster's own addresses, as destinations and as next hops."
                withoutPorts:
                  type: array
                  items:
                    type: string
                  description: The nodes with such pods for which no source ports are left.
                formerNodes:
                  type: array
                  items:
                    type: string
                  description: Nodes that have left `nodes`, and may not know it yet. The address is not released until they do.
                released:
                  type: boolean
                  description: No claim has the address any more. It is free once the former nodes have let go of it.
                moves:
                  type: array
                  items:
                    type: object
                    properties:
                      at:
                        type: string
                        format: date-time
                        description: When the controller decided it, or learned of it.
                      from:
                        type: string
                        maxLength: 253
                        description: The node that had the address.
                      to:
                        type: string
                        maxLength: 253
                        description: The node that got it.
                      reason:
                        type: string
                        maxLength: 253
                        description: Failover, MoveRequested, Rebalanced or NodeIneligible.
                      cause:
                        type: string
                        description: Why it moved.
                    required:
                      - at
                      - from
                      - to
                      - reason
                      - cause
                  description: The last ten moves, the newest last.
                epoch:
                  type: integer
                  minimum: 0
                  description: Rises with each intended move, and authorises one takeover from a live holder.
                announcementsPerSecond:
                  type: integer
                  minimum: 0
                  description: The pool's announcementsPerSecond, if it sets one.
                failoverAfterMs:
                  type: integer
                  minimum: 0
                  description: The pool's failoverAfter, if it sets one.
                record:
                  type: object
                  properties:
                    id:
                      type: string
                      maxLength: 253
                      description: The record's id.
                    key:
                      type: string
                      maxLength: 253
                      description: The idempotency key that it was made under.
                    source:
                      type: object
                      properties:
                        netbox:
                          type: object
                          properties:
                            url:
                              type: string
                              maxLength: 1024
                              pattern: ^https?:\/\/[^\s@?#]+$
                              description: NetBox's address, without /api. It may not carry a password.
                            secretName:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A Secret in Berth's namespace, with the keys token and, if needed, ca.crt.
                            prefixes:
                              minItems: 1
                              maxItems: 64
                              type: array
                              items:
                                type: string
                                maxLength: 253
                              description: The prefixes to draw from, by CIDR, in order.
                            tag:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "A tag's slug: draw from every prefix that has it."
                            vrf:
                              type: string
                              maxLength: 253
                              description: "The prefixes' VRF, by name. Default: the global table for prefixes, and any for tag."
                            tenant:
                              type: string
                              maxLength: 253
                              description: A tenant's slug. It is set on each record, and narrows what tag finds.
                          required:
                            - url
                            - secretName
                          description: Draws the addresses from NetBox.
                          x-kubernetes-validations:
                            - rule: has(self.prefixes) != has(self.tag)
                              message: set exactly one of prefixes and tag
                        provisioner:
                          type: object
                          properties:
                            url:
                              type: string
                              maxLength: 1024
                              pattern: ^https?:\/\/[^\s@?#]+$
                              description: The provisioner's address, without /v1. It may not carry a password.
                            secretName:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A Secret in Berth's namespace, with the keys token and, if needed, ca.crt.
                          required:
                            - url
                          description: Draws the addresses from a server that follows Berth's provisioner contract.
                        dhcp:
                          type: object
                          description: Leases the addresses from the DHCP server on the pool's interface.
                      description: A copy of the pool's source, so that the record can be released after the pool is gone.
                    node:
                      type: string
                      maxLength: 253
                      description: The node that the source wants to hold the address.
                    prefixLength:
                      type: integer
                      minimum: 0
                      description: The prefix length that the source gave.
                    sent:
                      type: string
                      maxLength: 253
                      description: A digest of the owner, ports and source ranges that the source was last told.
                  required:
                    - id
                    - key
                    - source
                  description: The address's record in an outside source.
              required:
                - address
                - prefixLength
                - pool
                - nodes
                - epoch
              description: Who has the address, and which node should hold it. The controller writes it.
              x-kubernetes-map-type: atomic
            status:
              type: object
              properties:
                node:
                  type: string
                  description: The node that really holds the address.
                interface:
                  type: string
                  description: The interface that it is on.
                epoch:
                  type: integer
                  minimum: 0
                  description: The epoch that the holder had seen.
                occupant:
                  type: string
                  description: The MAC of another machine that keeps every node from taking the address.
                backends:
                  type: array
                  items:
                    type: object
                    properties:
                      claim:
                        type: string
                        description: The claim, as namespace/name.
                      address:
                        type: string
                        description: The backend's address.
                      healthy:
                        type: boolean
                        description: Whether it passes the health check.
                      failure:
                        type: string
                        description: Why it does not.
                    required:
                      - claim
                      - address
                      - healthy
                  description: The health of node backends, as the holder sees it.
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
                  description: "Placed, by the controller: a node is eligible. Ready, by an agent: it is announced. Recorded: the outside
                    record is in order. Uncontested, while it is false: another machine answers too."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: Who really holds the address.
              x-kubernetes-map-type: atomic
          required:
            - spec
          description: A VipBinding records who has one address, and puts it on a node. The controller writes it, and the agents
            obey it.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: listenerpages.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: ListenerPage
    plural: listenerpages
    shortNames:
      - lpage
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Address
          type: string
          jsonPath: .spec.address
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
                address:
                  type: string
                  maxLength: 253
                  description: The address.
                claims:
                  type: array
                  items:
                    type: object
                    properties:
                      claim:
                        type: string
                        description: The claim, as namespace/name.
                      uid:
                        type: string
                        description: The claim's UID.
                      origin:
                        type: string
                        description: The UID of the Service that the claim was generated for.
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
                      accepted:
                        description: The backend, pin, shareWith, forwarding, egress and proxy settings last accepted. They stay in force
                          through a refused edit.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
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
                        description: The pod or the nodes. A Service's backends are in its EndpointSlices.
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
                      service:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The Service, in the claim's namespace.
                          uid:
                            type: string
                            description: Its UID.
                          portNames:
                            type: object
                            additionalProperties:
                              type: string
                            description: For each listener, the name of the Service's port.
                          avoidedNodes:
                            type: array
                            items:
                              type: string
                            description: Nodes whose agent's Lease has lapsed. Their pods keep their connections, and get no new ones.
                          excludedNodes:
                            type: array
                            items:
                              type: string
                            description: Such nodes that answer no heartbeat either. Their pods get no traffic.
                          table:
                            type: object
                            properties:
                              slots:
                                type: integer
                                minimum: 0
                                description: How many slots a flow's hash picks from.
                              holders:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    node:
                                      type: string
                                      description: The node.
                                    pods:
                                      type: array
                                      items:
                                        type: string
                                      description: The pods that it had then, each by a hash of its UID or by its address.
                                  required:
                                    - node
                                    - pods
                                description: The nodes that own some slots, or once did and may still have their connections.
                              ranges:
                                type: array
                                items:
                                  type: array
                                  items:
                                    type: integer
                                    minimum: 0
                                    description: A slot, or an index of holders.
                                description: "For each range of slots: its first slot, its owner, and then its earlier owners."
                            required:
                              - slots
                              - holders
                              - ranges
                            description: Under direct forwarding, which nodes have which connections.
                        required:
                          - name
                          - uid
                          - portNames
                        description: The Service whose endpoints Berth itself forwards to.
                      gateway:
                        type: object
                        properties:
                          avoidedNodes:
                            type: array
                            items:
                              type: string
                            description: Nodes whose agent's Lease has lapsed. Their pods keep their connections, and get no new ones.
                          excludedNodes:
                            type: array
                            items:
                              type: string
                            description: Such nodes that answer no heartbeat either. Their pods get no traffic.
                          uid:
                            type: string
                            description: The Gateway's UID.
                          tables:
                            type: object
                            additionalProperties:
                              type: object
                              properties:
                                slots:
                                  type: integer
                                  minimum: 0
                                  description: How many slots a flow's hash picks from.
                                holders:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      node:
                                        type: string
                                        description: The node.
                                      pods:
                                        type: array
                                        items:
                                          type: string
                                        description: The pods that it had then, each by a hash of its UID or by its address.
                                    required:
                                      - node
                                      - pods
                                  description: The nodes that own some slots, or once did and may still have their connections.
                                ranges:
                                  type: array
                                  items:
                                    type: array
                                    items:
                                      type: integer
                                      minimum: 0
                                      description: A slot, or an index of holders.
                                  description: "For each range of slots: its first slot, its owner, and then its earlier owners."
                              required:
                                - slots
                                - holders
                                - ranges
                            description: Under direct forwarding, the table of each route.
                        required:
                          - uid
                        description: "For a Gateway: what its routes need besides their Services."
                      egress:
                        type: object
                        properties:
                          to:
                            type: array
                            items:
                              type: string
                            description: The destinations. Absent means all outside.
                          routed:
                            type: boolean
                            description: Replies may cross a router between the nodes, and then use Berth's tunnel.
                          service:
                            type: string
                            description: The Service whose selector picks the pods. Without one, it is the claim's pod.
                          since:
                            type: string
                            description: When the claim was made. Of two that select a pod, the older has it.
                          families:
                            type: array
                            items:
                              type: string
                            description: The families that the claim has an address of.
                          refused:
                            type: boolean
                            description: No pod can leave from the address, so their connections are dropped.
                          nodes:
                            type: array
                            items:
                              type: string
                            description: The nodes that need source ports.
                        required:
                          - since
                          - families
                          - nodes
                        description: Whose connections leave from the address.
                      podUid:
                        type: string
                        description: The UID of the pod that is the backend. The listeners end with that pod.
                      set:
                        type: string
                        description: The name of the pod's set, under which its traffic is counted.
                      policyRefusal:
                        type: string
                        description: Why HAProxy refuses the settings in policy.
                    required:
                      - claim
                      - uid
                      - pool
                      - scheme
                  description: Up to 250 claims on that address, as in the VipBinding.
              required:
                - address
                - claims
              description: Written by the controller.
              x-kubernetes-map-type: atomic
          required:
            - spec
          description: A ListenerPage continues a VipBinding's list of claims, as hundreds of pods can share one address.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: denypages.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: DenyPage
    plural: denypages
    shortNames:
      - dpage
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Pool
          type: string
          jsonPath: .spec.pool
        - name: ConfigMap
          type: string
          jsonPath: .spec.configMap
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
                pool:
                  type: string
                  maxLength: 253
                  description: The pool.
                configMap:
                  type: string
                  maxLength: 253
                  description: The ConfigMap that the ranges are from. Without one, they are the pool's deniedRanges.
                ranges:
                  type: array
                  items:
                    type: string
                  description: Up to 1,000 CIDRs.
              required:
                - pool
                - ranges
              description: Written by the controller.
              x-kubernetes-map-type: atomic
          required:
            - spec
          description: A DenyPage has some of the clients that a pool denies, as the controller last accepted them.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: berthnodes.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: BerthNode
    plural: berthnodes
    shortNames:
      - bn
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Interface
          type: string
          jsonPath: .status.links[0].name
        - name: Carrier
          type: string
          jsonPath: .status.links[0].carrier
        - name: HAProxy
          type: string
          jsonPath: .status.proxy
        - name: MAC
          type: string
          jsonPath: .status.links[0].mac
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                links:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        description: The interface's name.
                      mac:
                        type: string
                        description: Its hardware address.
                      otherMacs:
                        type: array
                        items:
                          type: string
                        description: Those of the ports of a bond, where they differ from it.
                      carrier:
                        type: boolean
                        description: Whether it is connected.
                      addresses:
                        type: array
                        items:
                          type: string
                        description: The node's own addresses on it, in CIDR form.
                      gateways:
                        type: array
                        items:
                          type: string
                        description: The routers of the default routes that leave through it.
                      noDirect:
                        type: string
                        description: Why pods on this node cannot be reached by direct forwarding.
                    required:
                      - name
                      - mac
                      - carrier
                      - addresses
                      - gateways
                  description: The interfaces that a VIP could go on.
                addresses:
                  type: array
                  items:
                    type: string
                  description: The node's InternalIPs, at which the other nodes' tunnels end.
                sessions:
                  type: array
                  items:
                    type: object
                    properties:
                      peer:
                        type: string
                        description: The BgpPeer.
                      state:
                        type: string
                        enum:
                          - Established
                          - Down
                        description: Whether the session is up.
                      families:
                        type: array
                        items:
                          type: string
                          enum:
                            - IPv4
                            - IPv6
                        description: The routes that it carries, or would.
                      bfd:
                        type: string
                        enum:
                          - Up
                          - Init
                          - Down
                          - Unavailable
                        description: The state of BFD, if the peer asks for it. It is Unavailable while another program has the port.
                      cause:
                        type: string
                        description: Why the session or its BFD is not up, or why it lacks a family.
                      upSince:
                        type: string
                        format: date-time
                        description: When the session came up.
                      flaps:
                        type: integer
                        minimum: 0
                        description: How often it has gone down while the running agent has watched it.
                      outage:
                        type: object
                        properties:
                          seconds:
                            type: integer
                            minimum: 0
                            description: How long it lasted.
                          endedAt:
                            type: string
                            format: date-time
                            description: When it ended.
                        required:
                          - seconds
                          - endedAt
                        description: The last time that the session was down, as far as the running agent knows.
                    required:
                      - peer
                      - state
                      - families
                  description: Its BGP sessions.
                proxy:
                  type: boolean
                  description: Whether the node's HAProxy runs.
                refusals:
                  type: array
                  items:
                    type: object
                    properties:
                      claim:
                        type: string
                        description: The claim, as namespace/name.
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
                        description: The settings.
                      message:
                        type: string
                        description: HAProxy's reason.
                    required:
                      - claim
                      - policy
                      - message
                  description: Proxy settings that HAProxy does not accept.
                kernel:
                  type: object
                  properties:
                    guard:
                      type: object
                      properties:
                        IPv4:
                          type: string
                          description: The kernel's reason.
                        IPv6:
                          type: string
                          description: The kernel's reason.
                      description: The guard cannot be installed, so the node holds no address of that family.
                    handover:
                      type: object
                      properties:
                        IPv4:
                          type: string
                          description: The kernel's reason.
                        IPv6:
                          type: string
                          description: The kernel's reason.
                      description: As a holder, the node cannot hand packets to a pod's node.
                    dup:
                      type: string
                      description: Why the node cannot hand on a datagram whose fragments come out of order.
                    bypass:
                      type: string
                      description: The pod network, if it may take packets past the node's nftables.
                    proxyReplacement:
                      type: string
                      description: The pod network, if it forwards Services ahead of the node's nftables.
                    filteredLinks:
                      type: array
                      items:
                        type: string
                      description: The interfaces whose frames the network drops if their source address is not the node's.
                    tunnel:
                      type: string
                      description: Why the node cannot hand packets to nodes on other subnets.
                    arpFilter:
                      type: string
                      description: Why a second interface on the subnet also answers ARP for the node's VIPs.
                  description: What the node's kernel cannot do.
                evicted:
                  type: array
                  items:
                    type: string
                  description: The nodes that do not answer its heartbeats, and that it sends no connections to.
                endedPods:
                  type: array
                  items:
                    type: string
                  description: The UIDs of the node's pods that have ended, and that other nodes still translate packets to.
                silentPods:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                        description: The pod's address.
                      port:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The pod's TCP port.
                      state:
                        type: string
                        enum:
                          - Silent
                          - Refusing
                        description: What became of the node's own connection to it.
                    required:
                      - address
                      - port
                      - state
                  description: The node's pods that Kubernetes calls ready, and that take no connection.
                podNetwork:
                  type: object
                  properties:
                    IPv4:
                      type: string
                      description: The cause.
                    IPv6:
                      type: string
                      description: The cause.
                  description: Why no packet from outside the node reaches its pods.
                drained:
                  type: boolean
                  description: The agent has obeyed the label that berth drain sets.
                secondLinks:
                  type: array
                  items:
                    type: object
                    properties:
                      link:
                        type: string
                        description: The interface's name.
                      family:
                        type: string
                        enum:
                          - IPv4
                          - IPv6
                        description: The family.
                      gateway:
                        type: string
                        description: The router that replies go to. Without one they follow the default route.
                      strict:
                        type: boolean
                        description: Strict rp_filter drops the clients behind that router.
                      learned:
                        type: object
                        properties:
                          router:
                            type: string
                            description: Its address.
                          at:
                            type: string
                            description: Since when.
                            format: date-time
                        required:
                          - router
                          - at
                        description: The router that this node last saw requests come from.
                    required:
                      - link
                      - family
                  description: The interfaces of VIPs that are not the default route's.
                exhausted:
                  type: array
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                        description: The VIP.
                      destination:
                        type: string
                        description: The address, port and protocol that the pods connect to.
                    required:
                      - address
                      - destination
                  description: Where egress has run out of source ports in the last minute.
                hazards:
                  type: object
                  properties:
                    closedChains:
                      type: array
                      items:
                        type: string
                      description: Other programs' nftables chains that drop by default.
                    ipvsAnswersArp:
                      type: boolean
                      description: kube-proxy runs IPVS without strict ARP.
                    strictLinks:
                      type: array
                      items:
                        type: string
                      description: Interfaces of pools that have strict rp_filter and no IPv4 address.
                    oldProxy:
                      type: string
                      description: The version of an HAProxy that is too old.
                    arpOnlyNodes:
                      type: array
                      items:
                        type: string
                      description: The first nodes that answer its ARP and none of its heartbeats.
                    refusedListeners:
                      type: array
                      items:
                        type: string
                      description: The first listeners whose rules the kernel refuses.
                  description: What on the node can defeat Berth. berth doctor explains each.
                applied:
                  type: string
                  pattern: ^\d+$
                  description: An acknowledgement of format 2. Agents now acknowledge in their Lease.
                  default: "0"
                appliedBindings:
                  type: string
                  pattern: ^\d+$
                  description: The same.
              required:
                - links
                - proxy
                - refusals
                - hazards
              description: What the node's agent reports. It is rewritten only when a fact changes.
          description: A BerthNode has what one node's agent reports. It is named after the node, and that agent writes it.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bgppeers.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: BgpPeer
    plural: bgppeers
    shortNames:
      - bp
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
          jsonPath: .spec.address
        - name: ASN
          type: string
          jsonPath: .spec.asn
        - name: Sessions
          type: string
          jsonPath: .status.summary.sessions
        - name: BFD
          type: string
          jsonPath: .status.summary.bfd
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Established")].status
        - name: Nodes
          type: string
          jsonPath: .status.summary.nodes
        - name: Interface
          type: string
          jsonPath: .spec.interface
          priority: 1
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Established")].reason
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
                address:
                  type: string
                  maxLength: 253
                  description: The router's address. A link-local one needs interface too.
                  anyOf:
                    - format: ipv4
                    - format: ipv6
                interface:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: The link to the router. With no address, the session is unnumbered.
                port:
                  type: integer
                  minimum: 1
                  maximum: 65535
                  description: "The router's port. Default: 179."
                asn:
                  type: integer
                  minimum: 1
                  maximum: 4294967295
                  description: The router's AS number. If it equals localAsn, the session is iBGP.
                  format: int64
                dynamicAsn:
                  type: string
                  enum:
                    - Internal
                    - External
                  description: "In place of asn: the router has localAsn, or any other number."
                localAsn:
                  type: integer
                  minimum: 1
                  maximum: 4294967295
                  description: The nodes' AS number.
                  format: int64
                nodeSelector:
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
                  description: "The nodes that have a session with the router. Default: all."
                families:
                  minItems: 1
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    enum:
                      - IPv4
                      - IPv6
                  description: "The routes that the session carries. Default: those of address's family, or both if it is link-local."
                sourceAddress:
                  type: string
                  maxLength: 253
                  description: "The node's own address for the session, or a CIDR that holds it. Default: the one on the router's subnet,
                    else the node's InternalIP."
                sourceInterface:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: "In place of sourceAddress: the interface that has the node's address."
                routerId:
                  type: string
                  maxLength: 253
                  description: "The BGP identifier. Default: the node's IPv4 InternalIP, else a hash."
                  format: ipv4
                multihop:
                  type: integer
                  minimum: 1
                  maximum: 255
                  description: For a router on another subnet, the most hops to it.
                ttlSecurity:
                  type: boolean
                  description: "Sends with a TTL of 255, and takes only packets that have crossed no more hops than expected (RFC 5082).
                    Default: false."
                vrf:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: The VRF that the session is in.
                passwordSecret:
                  type: string
                  minLength: 1
                  maxLength: 253
                  description: A Secret in Berth's namespace, whose key password signs the session by TCP MD5.
                holdTime:
                  type: string
                  maxLength: 8
                  pattern: ^\d{1,5}(ms|s)$
                  description: "The silence that ends a session: 0s for no limit, or from 3s. Default: 9s."
                  x-kubernetes-validations:
                    - rule: duration(self) == duration('0s') || duration(self) >= duration('3s') && duration(self) <= duration('65535s')
                      message: must be 0s, or from 3s to 65535s
                keepaliveTime:
                  type: string
                  maxLength: 8
                  pattern: ^\d{1,5}(ms|s)$
                  description: "At most half of holdTime. Default: a third of it."
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('65535s')
                      message: must be from 1s to 65535s
                connectTime:
                  type: string
                  maxLength: 8
                  pattern: ^\d{1,5}(ms|s)$
                  description: "The wait between attempts to connect. Default: 2s."
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('65535s')
                      message: must be from 1s to 65535s
                gracefulRestart:
                  type: boolean
                  description: "Asks the router to keep a node's routes while its BIRD is replaced. Default: true, but with bfd and no
                    restartTime only on FRR."
                restartTime:
                  type: string
                  maxLength: 8
                  pattern: ^\d{1,5}(ms|s)$
                  description: "How long the router keeps them. Default: 30s."
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('4095s')
                      message: must be from 1s to 4095s
                bfd:
                  type: object
                  properties:
                    interval:
                      type: string
                      maxLength: 8
                      pattern: ^\d{1,5}(ms|s)$
                      description: "How often packets are sent and expected. Default: 300ms."
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('10ms') && duration(self) <= duration('60s')
                          message: must be from 10ms to 60s
                    multiplier:
                      type: integer
                      minimum: 2
                      maximum: 255
                      description: "How many may be missed. Default: 3."
                    receiveInterval:
                      type: string
                      maxLength: 8
                      pattern: ^\d{1,5}(ms|s)$
                      description: In place of interval, for what the router sends.
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('10ms') && duration(self) <= duration('60s')
                          message: must be from 10ms to 60s
                    transmitInterval:
                      type: string
                      maxLength: 8
                      pattern: ^\d{1,5}(ms|s)$
                      description: In place of interval, for what the node sends.
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('10ms') && duration(self) <= duration('60s')
                          message: must be from 10ms to 60s
                    passive:
                      type: boolean
                      description: "The node waits for the router to begin. Default: false."
                    echoMode:
                      type: boolean
                      description: "Refused: BIRD has no echo mode."
                    echoInterval:
                      type: string
                      maxLength: 253
                      description: Refused, like echoMode.
                    minimumTtl:
                      type: integer
                      minimum: 0
                      description: "Refused: BIRD does not check the TTL of multihop BFD."
                  description: Runs BFD, so that the router notices a dead node within interval times multiplier.
                  x-kubernetes-validations:
                    - rule: "!has(self.echoMode)"
                      message: echoMode is not supported, as BIRD lacks it; remove it
                    - rule: "!has(self.echoInterval)"
                      message: echoInterval is not supported, as BIRD lacks it; remove it
                    - rule: "!has(self.minimumTtl)"
                      message: minimumTtl is not supported, as BIRD lacks it; remove it
              required:
                - localAsn
              description: A router, and how the nodes speak to it.
              x-kubernetes-validations:
                - rule: has(self.address) || has(self.interface)
                  message: set address, or interface for an unnumbered session
                - rule: has(self.asn) != has(self.dynamicAsn)
                  message: set exactly one of asn and dynamicAsn
                - rule: "!has(self.sourceAddress) || !has(self.sourceInterface)"
                  message: set only one of sourceAddress and sourceInterface
                - rule: "!has(self.multihop) || !has(self.interface)"
                  message: a router on an interface is one hop away; remove multihop
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: 0
                  description: The generation that this status describes.
                sessions:
                  type: array
                  items:
                    type: object
                    properties:
                      node:
                        type: string
                        description: The node.
                      state:
                        type: string
                        enum:
                          - Established
                          - Down
                        description: Whether the session is up.
                      families:
                        type: array
                        items:
                          type: string
                          enum:
                            - IPv4
                            - IPv6
                        description: The routes that it carries, or would.
                      bfd:
                        type: string
                        enum:
                          - Up
                          - Init
                          - Down
                          - Unavailable
                        description: The state of BFD, if the peer asks for it. It is Unavailable while another program has the port.
                      cause:
                        type: string
                        description: Why the session or its BFD is not up, or why it lacks a family.
                      upSince:
                        type: string
                        format: date-time
                        description: When the session came up.
                      flaps:
                        type: integer
                        minimum: 0
                        description: How often it has gone down while the running agent has watched it.
                      outage:
                        type: object
                        properties:
                          seconds:
                            type: integer
                            minimum: 0
                            description: How long it lasted.
                          endedAt:
                            type: string
                            format: date-time
                            description: When it ended.
                        required:
                          - seconds
                          - endedAt
                        description: The last time that the session was down, as far as the running agent knows.
                    required:
                      - node
                      - state
                      - families
                  description: One for each node that the peer selects.
                summary:
                  type: object
                  properties:
                    sessions:
                      type: string
                      description: How many are established.
                    bfd:
                      type: string
                      description: How many have BFD up.
                    nodes:
                      type: string
                      description: The first few sessions, those that are down first.
                  required:
                    - sessions
                    - nodes
                  description: The sessions as text, for the columns of kubectl get.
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
                  description: "Established: the peer is valid, every session and its BFD are up, and each carries its families. Ready
                    says the same, but is absent while a valid peer waits for its sessions."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: The state of the sessions, written by the controller.
          required:
            - spec
          description: A BgpPeer is a router that the nodes announce addresses to.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dhcpleases.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: DhcpLease
    plural: dhcpleases
    shortNames:
      - dhcpl
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Hostname
          type: string
          jsonPath: .spec.hostname
        - name: MAC
          type: string
          jsonPath: .spec.mac
        - name: Address
          type: string
          jsonPath: .status.bound.address
        - name: Expires
          type: string
          jsonPath: .status.bound.expiresAt
        - name: Failure
          type: string
          jsonPath: .status.failure
        - name: Pool
          type: string
          jsonPath: .spec.pool
          priority: 1
        - name: Node
          type: string
          jsonPath: .spec.node
          priority: 1
        - name: Server
          type: string
          jsonPath: .status.bound.server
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
                pool:
                  type: string
                  maxLength: 253
                  description: The pool.
                key:
                  type: string
                  maxLength: 253
                  description: The key that the VipBinding's record has.
                mac:
                  type: string
                  pattern: ^([\da-f]{2}:){5}[\da-f]{2}$
                  description: The hardware address that the server sees. The client identifier is made of it.
                hostname:
                  type: string
                  maxLength: 63
                  description: The name that the server is told.
                address:
                  type: string
                  maxLength: 253
                  description: The only address that will do, if a claim names one.
                interface:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: "The pool's interface. Default: that of the default route."
                node:
                  type: string
                  maxLength: 253
                  description: The node whose agent speaks with the server.
              required:
                - pool
                - key
                - mac
                - hostname
              description: The client, written by the controller.
            status:
              type: object
              properties:
                bound:
                  type: object
                  properties:
                    address:
                      type: string
                      maxLength: 253
                      description: The address.
                    server:
                      type: string
                      maxLength: 253
                      description: The server's identifier.
                    via:
                      type: string
                      pattern: ^([\da-f]{2}:){5}[\da-f]{2}$
                      description: The hardware address that its answer came from.
                    renewAt:
                      type: string
                      format: date-time
                      description: When the lease is renewed.
                    rebindAt:
                      type: string
                      format: date-time
                      description: From when on any server may extend or end it.
                    expiresAt:
                      type: string
                      format: date-time
                      description: When it ends.
                  required:
                    - address
                    - server
                    - via
                    - renewAt
                    - rebindAt
                    - expiresAt
                  description: The lease in force.
                failure:
                  type: string
                  description: Why the last attempt to get or renew a lease failed.
                lost:
                  type: object
                  properties:
                    address:
                      type: string
                      maxLength: 253
                      description: The address.
                    cause:
                      type: string
                      description: Why.
                  required:
                    - address
                    - cause
                  description: The last address that the client had or wanted, and may not use.
              description: What the server has granted, written by the node's agent.
          required:
            - spec
          description: A DhcpLease is one address of a DHCP pool. The controller makes it, and one agent keeps it renewed.
---
# Source: berth/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  # The agents use the host's network, which Pod Security allows only at this level.
  labels: { pod-security.kubernetes.io/enforce: privileged }
---
# Source: berth/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: berth-controller, namespace: berth-system }
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata: { name: berth-agent, namespace: berth-system }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata: { name: berth-controller, namespace: berth-system }
---
# Source: berth/templates/agent-rbac.yaml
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
# Source: berth/templates/controller-rbac.yaml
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
# Source: berth/templates/view-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels: { rbac.authorization.k8s.io/aggregate-to-view: "true" }
rules:
  - { apiGroups: [berth.dev], resources: [loadbalancerclaims], verbs: [get, list, watch] }
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-agent }
subjects:
  - { kind: ServiceAccount, name: berth-agent, namespace: berth-system }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller }
subjects:
  - { kind: ServiceAccount, name: berth-controller, namespace: berth-system }
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-agent, namespace: berth-system }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create, patch] }
  - { apiGroups: [apps], resources: [daemonsets], resourceNames: [berth-agent], verbs: [get] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [berth-bgp-passwords], verbs: [list, watch] }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-controller, namespace: berth-system }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, delete] }
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch] }
  - { apiGroups: [""], resources: [secrets], verbs: [get] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [berth-bgp-passwords], verbs: [create, patch] }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-election, namespace: kube-system }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-controller], verbs: [get, create, update] }
---
# Source: berth/templates/view-rbac.yaml
# For berth top, berth trace and the traffic in berth explain. Nobody is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: berth-inspect, namespace: berth-system }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-agent
  namespace: berth-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-agent }
subjects:
  - { kind: ServiceAccount, name: berth-agent, namespace: berth-system }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller
  namespace: berth-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller }
subjects:
  - { kind: ServiceAccount, name: berth-controller, namespace: berth-system }
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-election
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-election }
subjects:
  - { kind: ServiceAccount, name: berth-controller, namespace: berth-system }
---
# Source: berth/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  # The new pod starts beside the old one, which runs the node until the new agent has proved that it can.
  updateStrategy:
    rollingUpdate: { maxSurge: "5%", maxUnavailable: 0 }
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: berth
    spec:
      serviceAccountName: berth-agent
      hostNetwork: true
      securityContext:
        seLinuxOptions: { type: spc_t }
      terminationGracePeriodSeconds: 5
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      containers:
        - name: agent
          image: "berth:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --namespace=berth-system
            - --log-level=info
            - --health-host=127.0.0.1
            - --health-port=9642
            - --cilium-namespace=kube-system
            - --started-file=/run/pod/started
            - --failover-ms=100
            - --insist-ms=500
            - --lifetime-seconds=30
            - --probe-ms=50
            - --retry-ms=10
            - --yield-ms=200
          env:
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
          # Two pods of a node share the health port, so a file tells of this one.
          startupProbe:
            exec: { command: [test, -e, /run/pod/started] }
            initialDelaySeconds: 1
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 3600
          # Neither of these probes depends on the API server.
          livenessProbe:
            httpGet: { host: "127.0.0.1", path: /healthz, port: 9642 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { host: "127.0.0.1", path: /readyz, port: 9642 }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"250m","memory":"128Mi"}}
          securityContext:
            # Kubernetes grants added capabilities to root alone.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities: { drop: [ALL], add: [NET_ADMIN, NET_RAW] }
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
          hostPath: { path: "/var/lib/cni/results", type: DirectoryOrCreate }
---
# Source: berth/templates/bgp.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-bgp
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: bgp
spec:
  # Time for a node's sessions to return, before the next node's end.
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate: { maxSurge: "5%", maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: bgp
  template:
    metadata:
      labels:
        app.kubernetes.io/component: bgp
        app.kubernetes.io/name: berth
    spec:
      automountServiceAccountToken: false
      hostNetwork: true
      securityContext:
        seLinuxOptions: { type: spc_t }
      terminationGracePeriodSeconds: 5
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      containers:
        - name: bird
          image: "berth:0.3.0"
          imagePullPolicy: IfNotPresent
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
          resources: {"requests":{"cpu":"100m","memory":"16Mi"}}
          securityContext:
            # Kubernetes grants added capabilities to root alone.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities: { drop: [ALL], add: [NET_ADMIN, NET_RAW] }
          volumeMounts:
            - { name: bgp, mountPath: /run/berth/bgp }
      volumes:
        - name: bgp
          hostPath: { path: /run/berth/bgp, type: DirectoryOrCreate }
---
# Source: berth/templates/proxy.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-proxy
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: proxy
spec:
  # Replacing a pod ends its connections, so an upgrade leaves that to the administrator.
  updateStrategy: { type: OnDelete }
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: proxy
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/name: berth
    spec:
      automountServiceAccountToken: false
      hostNetwork: true
      securityContext:
        seLinuxOptions: { type: spc_t }
      terminationGracePeriodSeconds: 5
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      containers:
        - name: proxy
          image: "berth:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [berth-proxy, /run/berth/proxy]
          resources: {"requests":{"cpu":"100m","memory":"32Mi"}}
          # Through group 0 it shares its folder with the agent.
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: proxy, mountPath: /run/berth/proxy }
      volumes:
        - name: proxy
          hostPath: { path: /run/berth/proxy, type: DirectoryOrCreate }
---
# Source: berth/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: berth
    spec:
      serviceAccountName: berth-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"}]
      imagePullSecrets: []
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: berth
                    app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "berth:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --namespace=berth-system
            - --log-level=info
            - --health-port=8081
            - --serve-unclassed=true
            - --serve-tencent-clb=true
            - --election-namespace=kube-system
            - --election-seconds=15
            - --audit-seconds=60
            - --rebalance-seconds=300
          ports:
            - { name: metrics, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /healthz, port: 8081 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8081 }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"200m","memory":"128Mi"}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities: { drop: [ALL] }
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: berth-agent-lease }
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: berth-system }
    resourceRules:
      - { apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-agent'
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
        .exists(node, object.metadata.name == 'berth-agent-' + node)
      message: an agent may write only the Lease of its own node
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: berth-agent-node }
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [berth.dev], apiVersions: ["*"], resources: [berthnodes, berthnodes/status], operations: [CREATE, UPDATE] }
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-agent'
  validations:
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent may write only the BerthNode of its own node
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: berth-agent-lease }
spec: { policyName: berth-agent-lease, validationActions: [Deny] }
---
# Source: berth/templates/agent-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: berth-agent-node }
spec: { policyName: berth-agent-node, validationActions: [Deny] }
