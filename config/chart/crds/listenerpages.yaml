# Generated from operator/api by `make generate`.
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
