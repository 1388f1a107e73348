/** The reason of every condition and Event. */
export type Reason =
  // Pools
  | 'Valid'
  | 'InvalidPool'
  | 'OverlappingPool'
  // Allocation
  | 'Allocated'
  | 'OutsidePools'
  | 'SingleFamily'
  | 'UnknownPool'
  | 'InvalidRequest'
  | 'NoPool'
  | 'PoolNotAllowed'
  | 'PoolExhausted'
  | 'PortsExhausted'
  | 'AddressNotInPool'
  | 'AddressReserved'
  | 'AddressInUse'
  | 'PrefixNotAllowed'
  | 'SharingRefused'
  | 'PortConflict'
  // Outside sources
  | 'Reserving'
  | 'Releasing'
  | 'SourceUnavailable'
  | 'TokenRefused'
  | 'SourceRefused'
  | 'BadReply'
  | 'Recorded'
  | 'RecordMissing'
  | 'RecordChanged'
  // Readiness
  | 'Serving'
  | 'Reserved'
  | 'NotAllocated'
  | 'NoEligibleNode'
  | 'Programming'
  | 'NoEndpoints'
  | 'NoLocalEndpoints'
  | 'InvalidSourceRange'
  | 'Disabled'
  | 'ProxyDown'
  | 'DirectUnavailable'
  // Proxying
  | 'PolicyAccepted'
  | 'InvalidPolicy'
  | 'RefusedByHAProxy'
  | 'Healthy'
  | 'SomeUnhealthy'
  | 'AllUnhealthy'
  | 'NodeWithoutAddress'
  | 'TooManyBackends'
  | 'NodeWithoutAgent'
  // Bindings
  | 'Placed'
  | 'AllNodesExcluded'
  | 'PinUnavailable'
  | 'Announced'
  | 'ForeignMAC'
  | 'HostError'
  | 'HolderLost'
  // Events
  | 'Failover'
  | 'MoveRequested'
  | 'MoveRefused'
  | 'NodeIneligible'
  | 'IgnoredSetting'
  | 'ClaimNameTaken'
  | 'AnnotationsRemoved'
  | 'AnnotationsTooLarge'
  | 'RivalController';

/** An outcome that a user reads: the value, the cause and the way out. */
export interface Finding {
  reason: Reason;
  message: string;
}
