# Generated from operator/api by `make generate`.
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
              description: Who should hold the address, written by the controller.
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
                appliedClaim:
                  type: string
                  description: The resourceVersion of the owner's claim, if the holder had its rules when it took the address.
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
          description: A VipBinding puts one address on a node. The controller writes it, and the agents obey it.
