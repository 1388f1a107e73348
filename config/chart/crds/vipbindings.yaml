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
