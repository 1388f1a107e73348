# Generated from operator/api by `make generate`.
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
