/** Adds the pools that kube-vip's Services need for fixed and DHCP addresses, and notes what Berth does differently. */
import { DHCP_ADDRESS, ForeignAnnotation, Label, UNFOLLOWED_ANNOTATIONS } from '../../api/names.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { parseBoolean, parseList } from '../../api/values/text.ts';
import { KUBE_VIP_CLASS } from './kube-vip-settings.ts';
import { servicesIn } from './services.ts';
import type { InputObject } from './source.ts';
import { entriesOf, poolWith, type Translation } from './translation.ts';

const FIXED = 'fixed-addresses';

export function translateServices(
  sources: InputObject[],
  { controlPlane, classes }: { controlPlane: string[]; classes: string[] },
  { pools, notes }: Translation,
): void {
  const fixed: Address[] = [];
  for (const { key, labels, annotations, spec } of servicesIn(sources)) {
    const isIgnored = parseBoolean(annotations[ForeignAnnotation.ignore] ?? '') && !labels[Label.adopt];
    if (isIgnored || ![KUBE_VIP_CLASS, ...classes].includes(spec.loadBalancerClass || KUBE_VIP_CLASS)) continue;
    const note = (text: string): void => void notes.push(`Service ${key}: ${text}`);
    const addresses = parseList(
      ForeignAnnotation.addresses.map((name) => annotations[name]).find(Boolean) ?? spec.loadBalancerIP ?? '',
    );
    fixed.push(...parseAddresses(addresses).filter((address) => address.value > 0n && !poolWith(address, pools)));
    if (addresses.includes(DHCP_ADDRESS)) {
      if (!pools.some((pool) => pool.spec.dhcp && !pool.spec.namespaces))
        pools.push({ name: 'dhcp', spec: { dhcp: {}, autoAssign: false } });
      note('the DHCP server will see a new client, so its address may change');
    }
    for (const address of addresses.filter((each) => controlPlane.includes(each)))
      note(`it shares ${address} with the control plane; use berth manifest control-plane`);
    if (parseBoolean(annotations[ForeignAnnotation.egress] ?? ''))
      note(`${ForeignAnnotation.egress} keeps working, now for its pods on every node`);
    for (const [name, instead] of Object.entries(UNFOLLOWED_ANNOTATIONS))
      if (annotations[name]) note(`${name} is ignored: ${instead}`);
  }
  if (fixed.length === 0) return;
  pools.push({ name: FIXED, spec: { addresses: entriesOf(fixed), autoAssign: false } });
  notes.push(`pool ${FIXED} has the addresses that Services ask for outside kube-vip's ranges`);
}
