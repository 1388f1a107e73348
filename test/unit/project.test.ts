import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { build } from 'esbuild';
import { download } from '../lab/install/downloads.ts';

const read = (path) => readFileSync(path, 'utf8');

describe('the project', () => {
  it('has imports that run one way, and no I/O in api or core', () => {
    const allowed = {
      lib: [],
      api: ['lib'],
      core: ['lib', 'api'],
      kube: ['lib', 'api'],
      migrations: ['lib', 'api', 'core'],
      controller: ['lib', 'api', 'core', 'kube', 'migrations'],
      agent: ['lib', 'api', 'core', 'kube', 'migrations'],
      cli: ['lib', 'api', 'core', 'kube'],
    };
    const withoutIo = [
      'zod',
      'ip-num',
      'quick-lru',
      '@exodus/bytes/encoding-lite.js',
      'yaml',
      'node:crypto',
      ...['ascending', 'counts', 'hash', 'intervals', 'or-absent', 'rotation', 'same', 'set-map', 'token-bucket'].map(
        (name) => `lib/${name}.ts`,
      ),
    ];
    const files = readdirSync('operator', { recursive: true }).filter(
      (file) => file.includes('/') && file.endsWith('.ts'),
    );
    const wrong = files.flatMap((file) => {
      const layer = file.split('/')[0];
      const targets = [...read(join('operator', file)).matchAll(/(?:from |import\()'([^']+)'/g)].map(
        ([, target]) => target,
      );
      const isPure = ['api', 'core', 'migrations'].includes(layer) || withoutIo.includes(file);
      const isWrong = (target) => {
        if (!target.startsWith('.')) return isPure && !withoutIo.includes(target);
        const path = join(dirname(file), target);
        const folder = path.split('/')[0];
        return (
          ![layer, ...allowed[layer]].includes(folder) || (isPure && folder === 'lib' && !withoutIo.includes(path))
        );
      };
      return targets.filter(isWrong).map((target) => `${file} imports ${target}`);
    });
    expect(files).not.to.have.length(0);
    expect(wrong).to.deep.equal([]);
  });

  it('gives each type a name of its own', () => {
    const files = readdirSync('operator', { recursive: true }).filter((file) => file.endsWith('.ts'));
    const declared = /^(?:export )?(?:abstract )?(?:interface|type|class) (\w+)/gm;
    const names = files.flatMap((file) => [...read(join('operator', file)).matchAll(declared)].map(([, name]) => name));
    expect(names.filter((name, index) => names.indexOf(name) !== index)).to.deep.equal([]);
  });

  it('has no circle of imports, not even of types', () => {
    const done = new Set();
    const visit = (file, path) => {
      expect(path, `the way to ${file}`).not.to.include(file);
      if (done.has(file)) return;
      for (const [, target] of read(file).matchAll(/from '(\.[^']+\.ts)'/g))
        visit(join(dirname(file), target), [...path, file]);
      done.add(file);
    };
    for (const file of readdirSync('operator', { recursive: true }))
      if (file.endsWith('.ts')) visit(join('operator', file), []);
  });

  it('has tests and benchmarks that import only what exists, as no type checker reads them', async () => {
    const options = {
      bundle: true,
      packages: 'external',
      format: 'esm',
      write: false,
      outdir: 'dist',
      logLevel: 'silent',
    };
    const { errors, warnings } = await build({ entryPoints: ['test/**/*.ts'], ...options });
    expect([...errors, ...warnings].map(({ text }) => text)).to.deep.equal([]);
  });

  it('has only links that lead somewhere', () => {
    const pages = [
      'README.md',
      'CHANGELOG.md',
      'CONTRIBUTING.md',
      ...readdirSync('docs')
        .filter((name) => name.endsWith('.md'))
        .map((name) => `docs/${name}`),
    ];
    const anchorsOf = (path) =>
      [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const dead = pages.flatMap((page) =>
      [...read(page).matchAll(/]\((?!http)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
      }),
    );
    expect(dead).to.deep.equal([]);
  });
});

describe("the lab's downloads", () => {
  let folder, server, url, sums;
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), 'berth-'));
    writeFileSync(join(folder, 'tool'), 'the program');
    const archive = execFileSync('tar', ['-cz', 'tool'], { cwd: folder });
    sums = `${'0'.repeat(64)}  other.tar.gz\n${createHash('sha256').update(archive).digest('hex')}  tool.tar.gz\n`;
    server = createServer((request, response) => response.end(request.url === '/sums' ? sums : archive));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    url = `http://127.0.0.1:${server.address().port}`;
  });
  after(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });

  it('install a program only if its checksum is right', async () => {
    const bin = join(folder, 'bin');
    await download('good', { url: `${url}/tool.tar.gz`, sums: `${url}/sums`, member: 'tool' }, bin);
    const error = await download('bad', { url: `${url}/other.tar.gz`, sums: `${url}/sums`, member: 'tool' }, bin).catch(
      (cause) => cause,
    );
    expect(error.message).to.contain('checksum');
    expect([readdirSync(bin), read(join(bin, 'good'))]).to.deep.equal([['good'], 'the program']);
  });
});
