import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

/** Writes the names and the licences of the packages that a bundle holds or loads. It takes esbuild's metafile. */
export function listPackages({ outputs }) {
  const files = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const packages = ['.', 'node_modules/koffi', ...[...new Set(folders)].sort((a, b) => a.localeCompare(b))].map(
    (folder) => {
      const read = (name) => readFileSync(`${folder}/${name}`, 'utf8');
      const { name, version, license } = JSON.parse(read('package.json'));
      const texts = readdirSync(folder).filter((each) => /^licen[cs]e/i.test(each));
      return { name, version, terms: texts.map(read).join('\n') || license };
    },
  );
  writeFileSync('dist/packages.tsv', packages.map(({ name, version }) => `npm\t${name}\t${version}\n`).join(''));
  writeFileSync('dist/licenses.txt', packages.map(({ name, terms }) => `==== ${name}\n\n${terms}\n`).join('\n'));
}
