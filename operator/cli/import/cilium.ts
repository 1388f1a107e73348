/** Translates the pools of Cilium's LB-IPAM, and its layer-2 policies. */
import * as z from 'zod';
import { type Kind, kind as apiKind, Kinds } from '../../api/kinds.ts';
import type { PoolSpec, Selector } from '../../api/pool.ts';
import { tidy } from '../../api/values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { BGP_KINDS, modernize, translateBgp } from './cilium-bgp.ts';
import { allOf, anyOf, flag, listOf, type Note, objectOf, ofKind, selector, text } from './fields.ts';
import { servicesIn } from './services.ts';
import type { InputObject } from './source.ts';
import { announceFor, endsOf, type Importer, poolEntry, scalar, type Translation } from './translation.ts';
import { classNote } from './workload.ts';

const [POOL, L2_POLICY] = ['CiliumLoadBalancerIPPool', 'CiliumL2AnnouncementPolicy'];
/** Special keys in Cilium's Service selectors, which match the Service's namespace and name instead of a label. */
const [NAMESPACE, NAME] = ['io.kubernetes.service.namespace', 'io.kubernetes.service.name'];
const ANNOTATIONS = {
  'lbipam.cilium.io/ips': 'berth.dev/addresses',
  'io.cilium/lb-ipam-ips': 'berth.dev/addresses',
  'lbipam.cilium.io/sharing-key': 'berth.dev/sharing-key',
  'lbipam.cilium.io/sharing-cross-namespace': 'berth.dev/share-with',
};

const blocks = listOf(z.object({ cidr: text, start: text, stop: text }));
const poolSchema = objectOf({
  blocks,
  cidrs: blocks,
  serviceSelector: selector.nullish(),
  // YAML 1.1 reads a bare No as false, so a tool that has rewritten the file may have left a boolean here.
  allowFirstLastIPs: z.union([z.enum(['Yes', 'No']), z.boolean()], 'expected Yes or No').nullish(),
  disabled: flag,
});
const policySchema = objectOf({
  nodeSelector: selector.nullish(),
  serviceSelector: selector.nullish(),
  interfaces: listOf(scalar),
  loadBalancerIPs: flag,
  externalIPs: flag,
});

function access(given: Selector | null | undefined, note: Note): Pick<PoolSpec, 'claimSelector' | 'namespaceSelector'> {
  const { [NAMESPACE]: namespace, ...matchLabels } = given?.matchLabels ?? {};
  const [ofNamespace = [], matchExpressions = []] = [true, false].map((wanted) =>
    given?.matchExpressions?.filter(({ key }) => (key === NAMESPACE) === wanted),
  );
  if (NAME in matchLabels || matchExpressions.some(({ key }) => key === NAME))
    note(`${NAME} is a plain label to Berth, so give each Service that label`);
  const key = 'kubernetes.io/metadata.name';
  return {
    claimSelector: allOf({ matchLabels, matchExpressions }),
    namespaceSelector: allOf({
      matchLabels: namespace ? { [key]: namespace } : {},
      matchExpressions: ofNamespace.map((test) => ({ ...test, key })),
    }),
  };
}

/**
 * Merges the nodes and interfaces of all layer 2 policies. A policy selects Services, not pools, so the result applies
 * to every pool. Returns undefined if no policy announces load balancer addresses.
 */
function placement(sources: InputObject[], note: Note): Pick<PoolSpec, 'nodeSelector' | 'interface'> | undefined {
  const policies = ofKind(sources, L2_POLICY).flatMap((source) => {
    const { spec } = source.read(policySchema);
    if (spec.externalIPs) source.note(['spec', 'externalIPs'], 'Berth announces no externalIPs');
    if (!spec.loadBalancerIPs) source.note([], 'this policy has no loadBalancerIPs: true, so it announces no pool');
    if (allOf(spec.serviceSelector ?? {}))
      source.note(['spec', 'serviceSelector'], 'serviceSelector is left out; Berth announces all addresses of a pool');
    return spec.loadBalancerIPs ? spec : [];
  });
  if (policies.length === 0) return undefined;
  const patterns = policies.every(({ interfaces }) => interfaces[0])
    ? tidy(policies.flatMap((each) => each.interfaces))
    : [];
  const name = /^\^?([\w-]+(?:\\?\.\d+)?)\$?$/.exec(patterns.join())?.[1]?.replace('\\', '');
  // An unanchored pattern with no final digit, such as `eth`, is a prefix that can match several interfaces.
  const only = name && (/\d$/.test(name) || patterns[0]!.endsWith('$')) ? name : undefined;
  if (patterns[0] && !only) note(`the interface on the addresses' subnet is used in place of ${patterns.join(', ')}`);
  const nodes = policies.flatMap(({ nodeSelector }) => allOf(nodeSelector ?? {}) ?? []);
  return {
    interface: only,
    nodeSelector: nodes.length < policies.length ? undefined : anyOf('nodeSelectors', nodes, note),
  };
}

function notesOnServices(sources: InputObject[]): string[] {
  const services = servicesIn(sources);
  const classes = tidy(services.map(({ spec }) => spec.loadBalancerClass ?? ''));
  return [
    ...classes.filter((name) => name.startsWith('io.cilium/')).map(classNote),
    ...services.flatMap(({ key, annotations }) =>
      Object.entries(ANNOTATIONS).flatMap(([theirs, ours]) =>
        annotations[theirs] ? `Service ${key} keeps its address, but ${theirs} is ignored; set ${ours} too` : [],
      ),
    ),
  ];
}

function translate(sources: InputObject[]): Translation {
  const notes = notesOnServices(sources);
  const placed = placement(sources, (text) => notes.push(text));
  const { peers, advertisements } = translateBgp(sources, (text) => notes.push(text));
  if (advertisements.some(({ claimSelector }) => JSON.stringify(claimSelector ?? {}).includes(`"${NAME}`)))
    notes.push(`in an advertisement, ${NAMESPACE} and ${NAME} are plain labels to Berth, so give each Service those`);
  const pools = ofKind(sources, POOL).map((source) => {
    const {
      metadata: { name },
      spec: theirs,
    } = source.read(poolSchema);
    const note: Note = (text) => notes.push(`pool ${name}: ${text}`);
    const addresses = (['blocks', 'cidrs'] as const).flatMap((field) =>
      theirs[field].map(({ cidr, start, stop }, index) =>
        poolEntry(
          cidr ||
            tidy([start ?? ''])
              .concat(stop ?? [])
              .join('-'),
          (cause) => source.refuse(['spec', field, index], cause),
        ),
      ),
    );
    if (!placed && advertisements.length === 0)
      note('no policy or advertisement announces it; remove announce to have its addresses at layer 2');
    if (placed?.nodeSelector && advertisements.length > 0)
      note("the layer-2 policy's nodes are also the only ones that announce it by BGP");
    const keepsEnds = theirs.allowFirstLastIPs !== 'No' && theirs.allowFirstLastIPs !== false;
    const spec: PoolSpec = {
      addresses,
      exclude: theirs.disabled ? addresses : orAbsent(keepsEnds ? [] : addresses.flatMap(endsOf)),
      ...access(theirs.serviceSelector, note),
      ...placed,
      announce: announceFor(!!placed, advertisements.length > 0),
      bgp: orAbsent(advertisements),
    };
    return { name, spec };
  });
  return { pools, peers, notes };
}

const kindsOf = (name: string): Kind[] => ['v2', 'v2alpha1'].map((version) => apiKind('cilium.io', version, name));

export const cilium: Importer = {
  queries: [
    ...[POOL, L2_POLICY, ...BGP_KINDS].flatMap(kindsOf).map((kind) => ({ kind })),
    { kind: Kinds.service, optional: true },
  ],
  prepare: modernize,
  expects: POOL,
  translate,
};
