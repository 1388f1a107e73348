// Runs `berth import` on a text, and sorts what it prints.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { parseAllDocuments } from 'yaml';
import { berth } from '../../lab/clients/cli.ts';

export const sample = (name) => readFileSync(`test/unit/cli/samples/${name}.yaml`, 'utf8');
export const objectsIn = (text) => parseAllDocuments(text, { version: '1.1' }).map((document) => document.toJS());

export async function imported(origin, input, path = '-') {
  const { code, stdout, stderr } = await berth(['import', origin, path], input);
  const [pools, peers] = ['VipPool', 'BgpPeer'].map((wanted) =>
    Object.fromEntries(
      objectsIn(stdout).flatMap(({ kind, metadata, spec }) => (kind === wanted ? [[metadata.name, spec]] : [])),
    ),
  );
  expect(stdout + stderr).not.to.contain('hunter2');
  // Every pool keeps kube-proxy, and one note says so. The tests are about the rest.
  const notes = stderr.split('\n').filter(Boolean);
  const others = notes.filter((note) => !note.startsWith('note: each pool has serviceForwarding: KubeProxy'));
  expect(notes.length - others.length).to.equal(Math.sign(Object.keys(pools).length));
  for (const spec of Object.values(pools)) {
    expect(spec.serviceForwarding).to.equal('KubeProxy');
    delete spec.serviceForwarding;
  }
  return { code, pools, peers, notes: others };
}
