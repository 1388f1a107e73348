# Generated from operator/api by `make generate`.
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
