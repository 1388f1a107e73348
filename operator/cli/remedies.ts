/** What each reason means and what to do about it, for `berth explain` and docs/reasons.md. */
import type { Reason } from '../api/reasons.ts';

type Remedy = [meaning: string, fix: string];

export const REMEDIES = {
  Pools: {
    InvalidPool: ['A field of the pool cannot be read.', 'Correct the entry that the message names.'],
    OverlappingPool: ['An older pool has some of the same addresses.', 'Remove them from one of the two.'],
    InvalidEntry: [
      'An entry of addresses cannot be used, and the others are in use.',
      'Correct the entry that the message names.',
    ],
    InvalidDenyList: [
      'A ConfigMap of deniedRangesFrom is missing or cannot be read. What was last read of it stays in force.',
      "Correct the line that the message names, or create the ConfigMap in Berth's namespace.",
    ],
    InsideClusterRange: [
      "The pool has addresses that Kubernetes gives to pods or to Services' cluster IPs.",
      "Use addresses outside the cluster's own ranges.",
    ],
    OffSubnet: [
      "Some addresses are on no node's subnet, so clients probably cannot reach them.",
      "Correct the addresses. If the router does ask for them on the nodes' segment, name that interface in the pool.",
    ],
  },
  'Getting an address': {
    InvalidRequest: [
      "An annotation, a field or an entry of kruise-game's networkConf cannot be read or is over a limit; the last accepted settings stay.",
      'Correct the value that the message names.',
    ],
    NoPool: [
      'No pool has that name or family.',
      "Create the pool, or correct the name in berth.dev/pools or kruise-game's ClbIds.",
    ],
    UnknownPool: [
      'It is served, but a pool that it names does not exist.',
      'Correct the name in berth.dev/pools or ClbIds.',
    ],
    PoolNotAllowed: [
      'The pools are closed to this namespace, these labels or this scheme, which is Internal or Public.',
      "Add the namespace to the pool's namespaces, match its selectors, or ask for another pool or scheme.",
    ],
    PoolExhausted: [
      'Every address of the pools is in use.',
      'Add addresses to a pool, delete a Service, or share an address by berth.dev/sharing-key.',
    ],
    PortsExhausted: [
      "No address has room for the pod's ports.",
      'Add addresses, or widen listenerPorts, MinPort and MaxPort.',
    ],
    QuotaExceeded: [
      'The namespace has all that the pool allows it.',
      "Free some addresses or ports, or raise the pool's perNamespace.",
    ],
    Swapping: ["Two Services have asked for each other's addresses, and this one lets go first.", 'Wait a moment.'],
    AddressNotInPool: [
      'The requested address is in no pool that was asked for.',
      'Add it to a pool, or ask for another.',
    ],
    AddressReserved: [
      "The requested address is a node's, the gateway's or the subnet's own, or is excluded.",
      'Ask for another.',
    ],
    AddressInUse: [
      'Another Service or claim has the requested address, or a node has not confirmed its release.',
      'Ask for another, free it, or give both the same berth.dev/sharing-key.',
    ],
    SharingRefused: [
      "The address's owner does not admit this claim.",
      "List the namespace in the owner's berth.dev/share-with, and leave pinning to the owner.",
    ],
    PortConflict: ['Another user of the address has that port.', 'Change the port, or stop sharing the address.'],
    ForeignAddress: [
      "The Service shows another load balancer's address, which is in no pool. Berth leaves it alone.",
      'Run berth adopt, or add the address to a pool, to keep it. Or name a new one in berth.dev/addresses.',
    ],
    PrefixNotAllowed: ['The prefix length would add a route.', 'Use one that the message lists, or none.'],
    SingleFamily: [
      'It is served in one of the two preferred families.',
      'Add a pool of the other family, if you want both.',
    ],
    OutsidePools: [
      'It is served on an address that no pool has any more.',
      'Put the address back in a pool, or run berth renumber --stranded --to POOL.',
    ],
    NotAllocated: ['The claim has no address.', 'See the condition Allocated.'],
    ClaimNameTaken: ['A hand-written claim has the name that the Service or pod needs.', 'Rename one of them.'],
    OtherLoadBalancer: [
      'The Service has no class, and Berth leaves such new ones to the other load balancer that is at work.',
      'Give it loadBalancerClass: berth.dev/berth. If the other one is gone, berth doctor says what is left of it.',
    ],
    RivalController: [
      "Another controller keeps rewriting the Service's status, and Berth backs off for 10 s to 5 min.",
      'Stop that controller, or set loadBalancerClass. berth doctor names it.',
    ],
    AnnotationsRemoved: [
      'Something keeps removing what Berth writes to the Service or pod, and Berth backs off for 10 s to 5 min.',
      "Have the object's owner leave the berth.dev labels and annotations alone.",
    ],
    AnnotationsTooLarge: [
      "The pod's annotations have no room for its endpoints.",
      'Shorten its other annotations, or ask for fewer ports.',
    ],
    IgnoredSetting: [
      'An annotation or networkConf entry is unknown or overridden.',
      'Correct its spelling, or remove it.',
    ],
  },
  'Outside sources': {
    Reserving: [
      'NetBox, the provisioner or the DHCP server has not answered yet.',
      "Wait, or see the pool's condition.",
    ],
    Releasing: [
      'A node has not let go of the address yet, or its source, such as NetBox, has not confirmed the release.',
      "Bring the named node's agent back; if the node is off, delete it or taint it out-of-service. For a source, see the pool's condition.",
    ],
    SourceUnavailable: [
      'The source cannot be reached.',
      "Check the pool's url, its certificate and the network. For DHCP, check that the server runs and has a free address.",
    ],
    TokenRefused: ['The source refuses the token.', "Put a valid one in the pool's Secret."],
    SourceRefused: ['The source turned the request down.', 'Act on its reason, which the message quotes.'],
    BadReply: [
      "The source's answer does not follow the contract.",
      "Check the pool's url, or correct the provisioner.",
    ],
    RecordMissing: ['The source has lost its record of an address, which keeps serving.', 'Restore the record.'],
    RecordChanged: ['Somebody has changed the record of an address, which keeps serving.', 'Undo the change.'],
    LeaseNotRenewed: [
      'No DHCP server has renewed the lease. The address keeps serving until the lease ends.',
      'Bring the server back. kubectl get dhcpleases shows how long there is.',
    ],
    LeaseEnded: [
      'The DHCP server has taken the address back, or its lease has run out. Berth asks for another.',
      'Tell your clients the new address. To keep one, reserve it on the server for the MAC of its DhcpLease.',
    ],
  },
  Nodes: {
    NoEligibleNode: [
      'No node may hold the address.',
      "Remove the cause for at least one node: start its agent, bring its interface up, or correct the pool's nodeSelector or interface.",
    ],
    PinUnavailable: [
      'The pinned node may not hold the address.',
      'Bring that node back, or change berth.dev/pin-node.',
    ],
    AllNodesExcluded: [
      'Every node has the label exclude-from-external-load-balancers, so it is ignored.',
      'Remove the label from the nodes that should hold addresses.',
    ],
    ForeignMAC: [
      'Another machine answers for the address. If Berth picked it, Berth tries another.',
      'Remove the address from that machine, or exclude it from the pool and ask for another.',
    ],
    HostError: [
      'The node could not install the rules or the address.',
      "Act on the kernel's reason, which the message quotes.",
    ],
    HolderLost: [
      'The holder has lost the address, and no standby has reported.',
      'Look at the agents with berth doctor.',
    ],
    NoStandby: ['No other node would take the address if its holder failed.', 'Remove the cause for one more node.'],
    Programming: ['The nodes have not applied it yet.', 'Wait a moment. If it lasts, run berth doctor.'],
    NodeSilent: [
      'The node does not answer. Under Direct and NAT its pods get no new connections.',
      'Look at the node and its link. berth explain node/NAME says who has noticed.',
    ],
    Drained: [
      'berth drain has taken the node out of service, so it holds no address and stands by for none.',
      'Run berth undrain NODE once the work on it is done.',
    ],
    Failover: [
      'A standby took the address from a silent holder.',
      "If that node was only paused, raise the pool's failoverAfter.",
    ],
    NodeIneligible: ['The address moves, as its holder may no longer have it.', 'Nothing, if you meant that.'],
    MoveRefused: ['The node that was asked for may not hold the address.', 'Choose another.'],
  },
  BGP: {
    NoBgpSession: [
      'No router is sent a route for the address.',
      'See kubectl get bgppeers. Each family needs a peer, on a node that the pool and its advertisements select.',
    ],
    SessionDown: [
      "A node's session is not up, or the BFD that checks its link is not.",
      "Act on the cause in the peer's status. A wrong password looks like no answer.",
    ],
    SessionRestored: [
      "A node's session was down for the time that the message gives, and is up again.",
      "If you did not expect that, look at the node's link and at the router's log.",
    ],
    FamilyNotSent: [
      'A session is up, but the router does not take the routes of some family over it.',
      'Turn on for that neighbour what the message names, or give the family a BgpPeer of its own.',
    ],
    InvalidPeer: [
      'A field of the BgpPeer cannot be read; running sessions keep their settings.',
      'Correct the field that the message names.',
    ],
    PasswordUnavailable: [
      "The peer's Secret is missing or unusable, or cannot be copied for the agents. No session runs without the password.",
      "Put it under the key password of that Secret, in Berth's namespace, or act on the error that the message quotes.",
    ],
    NoNodeSelected: ['No node is to speak with the router.', "Correct the peer's nodeSelector, or label the nodes."],
  },
  Egress: {
    EgressUnavailable: [
      'Some pods, or all, cannot leave from the address. The message says whether their connections are dropped.',
      'Remove the cause that the message names, or move those pods.',
    ],
    EgressConflict: [
      'Some of the pods leave from another address: their own, or that of an older Service with egress.',
      'Take berth.dev/egress off one of the two, or narrow a selector.',
    ],
    SourcePortsExhausted: [
      "A node's pods have used up its 1,024 source ports towards one destination, and new connections wait or fail.",
      'Reuse connections, or spread the pods over more nodes.',
    ],
  },
  Backends: {
    NoEndpoints: [
      'No ready pod is behind the address, or behind one of its ports.',
      "Check the Service's selector, that the pods are ready, and that they have each port that a targetPort names.",
    ],
    NoLocalEndpoints: [
      'The policy is Local, and no pod is ready on the holder.',
      'Run one there, or use externalTrafficPolicy: Cluster.',
    ],
    InvalidSourceRange: ['An entry is no CIDR, and admits nobody.', 'Correct or remove it.'],
    Disabled: ['The traffic is cut on request.', 'Clear networkDisabled, berth.dev/disabled or spec.disabled.'],
    DirectUnavailable: [
      'Direct forwarding was asked for, and cannot work. The mode that was in effect stays.',
      'Remove the cause that the message names, or ask for Auto.',
    ],
    PolicyRefusesClients: [
      "A NetworkPolicy admits the nodes' addresses to a direct Service's pods, but not all of its clients.",
      'Admit the clients in the policy, or annotate the Service with berth.dev/forwarding=NAT. If they are meant to be refused, set loadBalancerSourceRanges to those that are not.',
    ],
    SecondInterface: [
      "A direct Service's pod answers the clients on its LAN by a second interface, and they discard the answers.",
      'Annotate the Service with berth.dev/forwarding=NAT.',
    ],
    NodeWithoutAgent: [
      "Some of a direct Service's pods get no new connections, as their node has no live agent.",
      'Bring the node or its agent back, or move the pods.',
    ],
    ProxyDown: [
      'HAProxy does not run on the holder.',
      'Look at its berth-proxy pod. If there is none, set proxy.enabled in the chart.',
    ],
    InvalidPolicy: [
      'A proxy setting cannot be read; the last good ones stay.',
      'Correct the value that the message names.',
    ],
    RefusedByHAProxy: [
      'HAProxy refuses the settings; the last good ones stay.',
      'Change the value that the message quotes.',
    ],
    SomeUnhealthy: ['Some node backends fail their check, and get no traffic.', "See the claim's status.backends."],
    AllUnhealthy: [
      'All node backends fail their check, so all get traffic.',
      "See the claim's status.backends, and its healthCheck.",
    ],
    NodeWithoutAddress: [
      'A backend node has no usable address.',
      "Check the node's addresses and the claim's backend.nodes.",
    ],
  },
  Traffic: {
    PodsSilent: [
      'Some ready pods do not answer. Under Direct and NAT, up to half of the pods are left out until they do.',
      'Look at those pods and their network, and give them a readiness probe that notices.',
    ],
    PodsRefuse: [
      'Nothing listens on that port in some ready pods.',
      "Correct the Service's targetPort or the pod's berth.dev/listeners, or have the pods listen on that port at all of their addresses.",
    ],
    PodNetworkDown: [
      'A node passes no packet to its pods. Under Direct and NAT they are left out.',
      'Mend on that node what the message names.',
    ],
    ClientsDropped: [
      'The source ranges have dropped these clients.',
      'If they are meant to get in, add them to loadBalancerSourceRanges or berth.dev/source-ranges, and to any sourceRanges of the pool.',
    ],
    ClientsDenied: [
      'A deny list of the claim or of its pool has dropped these clients.',
      'If they are meant to get in, remove the entry that berth trace names.',
    ],
    ClientsLimited: [
      'These clients have reached the connection limit or the connection rate.',
      'If they are meant to get in, raise berth.dev/connection-limit or berth.dev/connection-rate.',
    ],
    NotForwarded: [
      'Packets have reached the node, and kube-proxy or HAProxy has not taken them.',
      "For a new Service, wait a second. Otherwise look at that program's pod on the holder.",
    ],
    ConnectionsLost: [
      'Packets have come for connections that the node does not know, as it does after a move under KubeProxy or NAT.',
      'Use Direct forwarding, under which connections outlive a move.',
    ],
    NodePortsOpen: [
      "Source ranges, deny lists and limits hold for the Service's address, but Kubernetes lets anybody in by its NodePorts.",
      'Set allocateLoadBalancerNodePorts: false, and remove nodePort from each port. Berth needs none.',
    ],
  },
} satisfies Record<string, Partial<Record<Reason, Remedy>>>;

type GoodNews =
  | 'Valid'
  | 'Allocated'
  | 'Recorded'
  | 'Serving'
  | 'Reserved'
  | 'PolicyAccepted'
  | 'Healthy'
  | 'EgressActive'
  | 'Placed'
  | 'Announced'
  | 'Established'
  | 'MoveRequested'
  | 'ForwardingChanged'
  | 'NodeAnswers'
  | 'Rebalanced';

// This type annotation makes the build fail if a new reason has no remedy.
const BY_REASON: Record<Exclude<Reason, GoodNews>, Remedy> = {
  ...REMEDIES.Pools,
  ...REMEDIES['Getting an address'],
  ...REMEDIES['Outside sources'],
  ...REMEDIES.Nodes,
  ...REMEDIES.BGP,
  ...REMEDIES.Egress,
  ...REMEDIES.Backends,
  ...REMEDIES.Traffic,
};

export const fixFor = (reason: string): string | undefined => (BY_REASON as Record<string, Remedy>)[reason]?.[1];
