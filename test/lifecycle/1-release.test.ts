// What the release script makes, tried as a user would.
import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { parse } from 'yaml';
import { lab, serve, useCluster } from '../e2e/fixture.ts';
import { ARCH } from '../lab/install/downloads.ts';
import { run } from '../lab/shell.ts';

const [ARCHIVE, DOWNLOADS] = [`berth-linux-${ARCH}.tar.gz`, 'https://example.com/v1'];
const read = (name) => readFileSync(`dist/release/${name}`, 'utf8');

describe('a release', () => {
  const root = join(lab.folder, 'laptop');
  /** The folder has the executable, the C and C++ libraries, and nothing else. */
  const onLaptop = (...args) => run(['chroot', root, '/berth', ...args], { env: { KUBECONFIG: '/kubeconfig' } });

  useCluster({});
  before(async () => {
    mkdirSync(root);
    await run(['tar', '-C', root, '-xf', `dist/release/${ARCHIVE}`]);
    const libraries = (await run(['ldd', `${root}/berth`])).match(/\/\S+(?= \()/g);
    expect(libraries.join()).not.to.contain('node');
    await run(['cp', '--dereference', '--parents', ...libraries, root]);
    await run(['sh', '-c', `kubectl config view --raw --flatten >${root}/kubeconfig`]);
  });

  it('has an executable that runs status, top and import with no Node.js', async () => {
    const [vip] = await serve('web');
    expect(await onLaptop('status')).to.contain(vip);
    expect(await onLaptop('top', '--once')).to.match(/^default\/web +\d/m);
    const pool = { apiVersion: 'metallb.io/v1beta1', kind: 'IPAddressPool', metadata: { name: 'old' } };
    const input = JSON.stringify({ ...pool, spec: { addresses: ['192.0.2.0/28'] } });
    expect(await run(['chroot', root, '/berth', 'import', 'metallb', '-'], { input })).to.contain('kind: VipPool');
    expect(await onLaptop('agent').catch(({ message }) => message)).to.contain('use the image');
  });

  for (const [shell, script] of Object.entries({
    bash: `source /usr/share/bash-completion/bash_completion; source <(berth completion bash)
      COMP_WORDS=(berth unin) COMP_CWORD=1 COMP_LINE='berth unin' COMP_POINT=10
      $(complete -p berth | sed -E 's/.*-F (\\S+).*/\\1/') berth unin berth; echo "\${COMPREPLY[@]}"`,
    zsh: `zmodload zsh/zpty; zpty shell zsh -f -i
      zpty -w shell 'autoload compinit; compinit -uD; source <(berth completion zsh); echo load""ed'
      zpty -r shell seen '*loaded*'; zpty -wn shell $'berth unin\\t'; zpty -r shell seen '*uninstall*'; echo $seen`,
    fish: 'berth completion fish | source; complete --do-complete "berth unin"',
  }))
    it(`completes a command in ${shell}`, async () => {
      const env = { PATH: `${root}:${process.env.PATH}`, HOME: root, TERM: 'xterm' };
      expect(await run([shell, '-c', script], { env, timeoutMs: 30_000 })).to.contain('uninstall');
    });

  it("has checksums, a krew manifest and the list of the image's contents", async () => {
    const checked = await run(['sha256sum', '--check', 'SHA256SUMS'], { cwd: 'dist/release' });
    expect(checked.split('\n')).to.have.length(readdirSync('dist/release').length - 1);
    const { uri, sha256, bin } = parse(read('krew.yaml')).spec.platforms.find(
      ({ selector }) => selector.matchLabels.os === 'linux' && selector.matchLabels.arch === ARCH,
    );
    expect([uri, bin]).to.deep.equal([`${DOWNLOADS}/${ARCHIVE}`, 'berth']);
    expect(read('SHA256SUMS')).to.contain(`${sha256}  ${ARCHIVE}`);
    for (const name of ['node', 'haproxy', 'bird2', 'libc6', 'koffi', 'zod'])
      expect(read('image-contents.tsv')).to.match(new RegExp(`\\t${name}\\t\\d`));
  });

  it('has an image of at most 180 MB unpacked', () => expect(statSync('dist/image.tar').size).to.be.below(180e6));
});
