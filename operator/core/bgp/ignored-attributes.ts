import type { Advertisement, BgpPeer } from '../../api/bgp.ts';
import type { PoolSpec } from '../../api/pool.ts';

/** Notes on the attributes that pools ask for and that the peer's kind of session, iBGP or eBGP, does not carry. */
export function ignoredAttributes(
  { metadata, spec }: BgpPeer,
  pools: readonly { name: string; spec: PoolSpec }[],
): string[] {
  const isInternal = spec.dynamicAsn === 'Internal' || spec.asn === spec.localAsn;
  const isIgnored = ({ peers, prepend, standbys, localPref }: Advertisement): boolean =>
    (peers?.includes(metadata.name) ?? true) &&
    (isInternal ? !!prepend || standbys === 'Prepend' : localPref !== undefined);
  const why = isInternal ? 'prepending, which iBGP does not carry; use a MED' : 'localPref, which eBGP does not carry';
  return pools.flatMap(({ name, spec: { announce, bgp } }) =>
    announce?.includes('BGP') && bgp?.some(isIgnored) ? `pool ${name} asks for ${why}` : [],
  );
}
