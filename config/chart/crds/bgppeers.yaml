# Generated from operator/api by `make generate`.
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
