/** Builds the real Dockerfile with whichever builder works here. */
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { packBase } from './archives.ts';
import { run, step, succeeds } from './shell.ts';
import { CACHE, installPackages } from './tools.ts';

export const IMAGE_ARCHIVE = 'dist/image.tar';
const PULL_TIMEOUT_MS = 300_000;

interface Builder {
  pull: (image: string) => string[];
  has: (image: string) => string[];
  load: (archive: string) => string[];
  build: string[];
  save: (image: string) => string[];
}

const engine = (name: string): Builder => ({
  pull: (image) => [name, 'pull', image],
  has: (image) => [name, 'image', 'inspect', image],
  load: (archive) => [name, 'load', '--input', archive],
  build: [name, 'build'],
  save: (image) => [name, 'save', '--output', IMAGE_ARCHIVE, image],
});

const BUILDAH: Builder = {
  pull: (image) => ['buildah', 'pull', '--retry=0', image],
  has: (image) => ['buildah', 'inspect', '--type=image', image],
  load: (archive) => ['buildah', 'pull', `docker-archive:${archive}`],
  build: ['buildah', 'bud', '--isolation=chroot', '--pull-never', '--layers'],
  save: (image) => ['buildah', 'push', image, `docker-archive:${IMAGE_ARCHIVE}:${image}`],
};

async function findBuilder(): Promise<Builder> {
  for (const name of ['docker', 'podman'])
    if (await succeeds(run([name, 'info'], { timeoutMs: 20_000 }))) return engine(name);
  await installPackages({ buildah: 'buildah' });
  return BUILDAH;
}

async function findBase(builder: Builder): Promise<string> {
  const official = /^ARG BASE=(\S+)/m.exec(readFileSync('Dockerfile', 'utf8'))![1]!;
  if (await succeeds(run(builder.pull(official), { timeoutMs: PULL_TIMEOUT_MS }))) return official;
  if (await succeeds(run(builder.has(official)))) return official;

  const tag = `localhost/berth-base:${process.versions.node}`;
  console.log(
    `    ${official} cannot be pulled, so the base is Debian's packages and Node.js ${process.versions.node}`,
  );
  if (await succeeds(run(builder.has(tag)))) return tag;
  const archive = join(CACHE, `base-${process.versions.node}.tar`);
  await installPackages({
    mmdebstrap: 'mmdebstrap',
    'debian-archive-keyring': '/usr/share/doc/debian-archive-keyring',
  });
  if (!existsSync(archive)) await packBase(tag, archive);
  await run(builder.load(archive));
  return tag;
}

export const buildImage = (image: string): Promise<void> =>
  step(`Building ${image} into ${IMAGE_ARCHIVE}`, async () => {
    const builder = await findBuilder();
    await run([...builder.build, '--build-arg', `BASE=${await findBase(builder)}`, '--tag', image, '.']);
    rmSync(IMAGE_ARCHIVE, { force: true });
    await run(builder.save(image));
  });
