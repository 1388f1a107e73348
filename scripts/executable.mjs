// Packs the command and this Node.js into one executable, and leaves its archive in dist/executables. It runs on Linux, macOS and Windows.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'postject';

await import('./bundle.mjs');

const [os, arch] = [process.platform.replace('win32', 'windows'), process.arch.replace('x64', 'amd64')];
const [folder, name] = ['dist/executable', os === 'windows' ? 'berth.exe' : 'berth'];
const [file, blob, config] = [name, 'berth.blob', 'sea.json'].map((each) => join(folder, each));
const run = (command, ...args) => execFileSync(command, args, { stdio: ['ignore', 'ignore', 'inherit'] });

rmSync(folder, { recursive: true, force: true });
for (const each of [folder, 'dist/executables']) mkdirSync(each, { recursive: true });
writeFileSync(config, JSON.stringify({ main: 'dist/berth.cjs', output: blob, disableExperimentalSEAWarning: true }));
run(process.execPath, '--experimental-sea-config', config);
copyFileSync(process.execPath, file);
chmodSync(file, 0o755);
if (os === 'darwin') run('codesign', '--remove-signature', file);
await inject(file, 'NODE_SEA_BLOB', readFileSync(blob), {
  sentinelFuse: 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2',
  machoSegmentName: 'NODE_SEA',
});
if (os === 'darwin') run('codesign', '--sign', '-', file);

// Node.js keeps its licence beside the program on Windows, and one folder up elsewhere.
const nodeLicense = join(process.execPath, os === 'windows' ? '../LICENSE' : '../../LICENSE');
const terms = existsSync(nodeLicense) ? readFileSync(nodeLicense, 'utf8') : 'MIT';
writeFileSync(join(folder, 'LICENSE'), `${readFileSync('dist/licenses.txt', 'utf8')}\n==== Node.js\n\n${terms}\n`);
run('tar', '-czf', `dist/executables/berth-${os}-${arch}.tar.gz`, '-C', folder, name, 'LICENSE');
