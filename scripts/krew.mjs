// Prints the krew manifest for the archives in dist/executables. It takes the URL of the folder that they are published in.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { stringify } from 'yaml';

const [downloads, { name, version, description }] = [process.argv[2], JSON.parse(readFileSync('package.json', 'utf8'))];
const platforms = readdirSync('dist/executables').map((archive) => {
  const [, os, arch] = /^berth-(\w+)-(\w+)\.tar\.gz$/.exec(archive);
  return {
    selector: { matchLabels: { os, arch } },
    uri: `${downloads}/${archive}`,
    sha256: createHash('sha256')
      .update(readFileSync(`dist/executables/${archive}`))
      .digest('hex'),
    bin: os === 'windows' ? 'berth.exe' : 'berth',
  };
});
const spec = {
  version: `v${version}`,
  shortDescription: 'Inspect and operate the Berth load balancer',
  description,
  platforms,
};
console.log(
  stringify({ apiVersion: 'krew.googlecontainertools.github.com/v1alpha2', kind: 'Plugin', metadata: { name }, spec }),
);
