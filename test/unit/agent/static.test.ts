import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { parse, stringify } from 'yaml';
import { readStaticFile } from '../../../operator/agent/sources/static/claims-file.ts';
import { decode } from '../../../operator/api/values/documents.ts';
import { writeSeed } from '../../../operator/agent/sources/static/seed.ts';
import { controlPlaneManifest } from '../../../operator/cli/manifest.ts';

const readClaims = (text) => readStaticFile(text).claims;
const FLAGS = {
  address: ['192.0.2.50'],
  peers: ['192.0.2.11', '192.0.2.12'],
  ports: ['443:6443', '9345'],
  sourceRanges: ['10.0.0.0/8'],
  image: 'berth',
};
const TEXT = parse(controlPlaneManifest(FLAGS)).spec.containers[0].env[0].value;
const OPEN = TEXT.replace(/  sourceRanges:\n.*\n/, '');
const STORED_METADATA = {
  name: 'api',
  namespace: 'kube-system',
  uid: '1',
  generation: 1,
  creationTimestamp: null,
  labels: { scheme: 'blue' },
  annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
  finalizers: ['a'],
  ownerReferences: [{ name: 'a' }],
  managedFields: [{ fieldsV1: { 'f:spec': {} } }],
};

describe("a static agent's file", () => {
  it("says what the manifest's flags said", () => {
    const [{ status }] = readClaims(TEXT);
    expect(status.listeners.map(({ port, targetPort }) => [port, targetPort])).to.deep.equal([
      [443, 6443],
      [9345, undefined],
    ]);
    expect(status).to.deep.include({
      sourceRanges: ['10.0.0.0/8'],
      backends: FLAGS.peers.map((address) => ({ address })),
    });
  });

  for (const [form, bytes] of Object.entries({
    'CRLF and a BOM': Buffer.from(`\uFEFF${TEXT.replaceAll('\n', '\r\n')}`),
    'CR alone': Buffer.from(TEXT.replaceAll('\n', '\r')),
    'UTF-16': Buffer.from(`\uFEFF${TEXT}`, 'utf16le'),
    'empty documents around it': Buffer.from(`---\n# a comment\n---\n${TEXT}---\n`),
    'all that kubectl adds': Buffer.from(
      stringify({
        apiVersion: 'v1',
        kind: 'List',
        metadata: { resourceVersion: '' },
        items: [
          { ...parse(TEXT), metadata: STORED_METADATA, status: { ...readClaims(TEXT)[0].status, conditions: [] } },
        ],
      }),
    ),
    'a List in JSON': Buffer.from(JSON.stringify({ kind: 'List', items: [parse(TEXT)] })),
  })) {
    it(`is read with ${form}`, () => expect(readClaims(decode(bytes))).to.deep.equal(readClaims(TEXT)));
  }

  for (const [text, error] of [
    ['', 'no LoadBalancerClaim'],
    [TEXT.replace('sourceRanges', 'sourceRange'), 'line 16: spec.sourceRange: is not a field'],
    [`${OPEN}sourceRanges:\n  - 10.0.0.0/8\n`, 'line 24: sourceRanges: belongs directly under spec'],
    [`sourceRange: [10.0.0.0/8]\n${OPEN}`, 'line 1: sourceRange: is not a field'],
    [TEXT.replace('metadata:\n', 'metadata:\n  sourceRanges: [10.0.0.0/8]\n'), ': metadata.sourceRanges: belongs'],
    [TEXT.replace('metadata:\n', 'metadata:\n  labels:\n    disabled: true\n'), ': metadata.labels.disabled: belongs'],
    [TEXT.replace('    nodes:', '    sourceRanges: []\n    nodes:'), ': spec.backend.sourceRanges: belongs'],
    [`${OPEN}status:\n  sourceRanges: [10.0.0.0/8]\n`, 'line 25: status.sourceRanges: belongs'],
    [JSON.stringify({ kind: 'List', items: [parse(TEXT)], sourceRanges: [] }), 'line 1: sourceRanges: belongs'],
    [TEXT.replace('10.0.0.0/8', '10.0.0.0/33'), '"10.0.0.0/33" is not a CIDR'],
    [TEXT.replace('port: 9345', 'port: 99999'), 'line 15: spec.listeners.1.port'],
    [TEXT.replace('192.0.2.50', '2001:db8::50'), 'lists no IPv6 address'],
    [TEXT.replace('192.0.2.50', '192.0.2.11'), 'is the VIP itself'],
    [TEXT.replace('  listeners', '\tlisteners'), 'line 8: Tabs'],
    [`${TEXT}---\n${TEXT}`, 'also in an earlier claim'],
  ]) {
    it(`is refused with: ${error}`, () => expect(() => readClaims(text)).to.throw(error));
  }

  it('follows a hand edit or a new manifest, whichever is later, and loses neither', () => {
    const folder = mkdtempSync(join(tmpdir(), 'berth-'));
    const file = join(folder, 'claims.yaml');
    writeSeed(file, 'first');
    writeFileSync(file, 'edited');
    writeSeed(file, 'first');
    expect(readFileSync(file, 'utf8')).to.equal('edited');
    writeSeed(file, 'second');
    expect([file, `${file}.bak`].map((path) => readFileSync(path, 'utf8'))).to.deep.equal(['second', 'edited']);
    rmSync(folder, { recursive: true });
  });
});

describe('the control-plane manifest', () => {
  it('is refused with every bad flag named', () => {
    const flags = { ...FLAGS, address: ['192.0.2.11', 'vip'], ports: ['6443', '6443', '1:2:3'], sourceRanges: ['all'] };
    expect(() => controlPlaneManifest(flags)).to.throw(/"vip".*"1:2:3".*"all".*a port twice.*a peer's own/);
  });

  it("keeps the agent's file in the node's folder that --folder names", () => {
    const { volumes, containers } = parse(controlPlaneManifest({ ...FLAGS, folder: '/var/lib/berth' })).spec;
    const { name } = volumes.find(({ hostPath }) => hostPath.path === '/var/lib/berth');
    const { mountPath } = containers[0].volumeMounts.find((mount) => mount.name === name);
    expect(containers[0].args).to.include(`--static=${mountPath}/control-plane.yaml`);
    expect(() => controlPlaneManifest({ ...FLAGS, folder: 'berth' })).to.throw('"berth" is not an absolute path');
  });
});

describe("a static agent's routers", () => {
  const manifest = (flags) => parse(controlPlaneManifest({ ...FLAGS, ...flags })).spec;
  const BGP = { bgpPeers: ['192.0.2.1'], asn: 65_000, localAsn: 65_001 };
  const text = manifest(BGP).containers[0].env[0].value;
  const signed = `${text}  passwordSecret: md5\n`;
  const secret = (fields) => `---\n${stringify({ kind: 'Secret', metadata: { name: 'md5' }, ...fields })}`;

  it("come from the manifest's flags, with a container for BIRD", () => {
    expect(manifest(BGP).containers.map(({ name }) => name)).to.deep.equal(['agent', 'proxy', 'bird']);
    expect(readStaticFile(text).routers.get('router-1').spec).to.deep.equal({
      address: '192.0.2.1',
      asn: 65_000,
      localAsn: 65_001,
    });
    expect(() => manifest({ ...BGP, asn: undefined })).to.throw('--bgp-peers needs --asn');
    expect(() => manifest({ ...BGP, bgpPeers: ['2001:db8::1'] })).to.throw('--bgp-peers has no IPv4 address');
  });

  it('take a password from a Secret in the file, and never go without it', () => {
    for (const fields of [{ stringData: { password: 'word' } }, { data: { password: btoa('word\n') } }])
      expect(readStaticFile(signed + secret(fields)).routers.get('router-1').password).to.equal('word');
    expect(() => readStaticFile(signed)).to.throw('names a Secret that is not in the file');
    expect(() => readStaticFile(`${text}  pasword: word\n`)).to.throw(/line \d+: spec.pasword: is not a field/);
  });
});
