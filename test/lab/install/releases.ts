/** Earlier releases, built from git history, which every later one must upgrade from. */
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  awaitRollout,
  bootCluster,
  bootNodes,
  type ClusterOptions,
  installBerth,
  REPOSITORY,
} from '../cluster/cluster.ts';
import { buildImage } from './image.ts';
import type { Lab } from '../lab.ts';
import { withLock } from '../lock.ts';
import { NODES } from '../cluster/network.ts';
import { loadImage } from '../cluster/node.ts';
import { run, step, succeeds } from '../shell.ts';
import { CACHE } from './tools.ts';

export interface Release {
  version: string;
  commit: string;
  folder: string;
  tag: string;
  image: string;
  command: string;
}

function releaseAt(version: string, commit: string, tag: string): Release {
  const folder = join(CACHE, `release-${commit.slice(0, 7)}`);
  return { version, commit, folder, tag, image: `${REPOSITORY}:${tag}`, command: join(folder, 'dist/berth.cjs') };
}

export const FIRST_RELEASE = releaseAt('0.1.0', 'b63511c93c1f29aeaf4121f9f75913afde57738b', 'first-release');
export const LAST_RELEASE = releaseAt('0.2.0', '01eb8264f478195e7ff6726d471461eba55764d1', '0.2.0');

/** The checkout may belong to the user who ran sudo. */
const git = (...args: string[]): Promise<string> => run(['git', '-c', 'safe.directory=*', ...args]);
const archiveOf = ({ folder }: Release): string => join(folder, 'dist/image.tar');

async function build(release: Release): Promise<void> {
  const { version, commit, folder, image } = release;
  const finished = join(folder, '.built');
  if (existsSync(finished)) return;
  if (!(await succeeds(git('cat-file', '-e', `${commit}^{commit}`))))
    throw new Error(`release ${version} is commit ${commit}, which this checkout lacks; run git fetch --unshallow`);
  await step(`Building release ${version} in ${folder}`, async () => {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    await git('archive', `--output=${folder}/source.tar`, commit);
    await run(['tar', '-xf', 'source.tar'], { cwd: folder });
    await run(['make', 'image-inputs'], { cwd: folder, env: { MAKEFLAGS: '' } });
  });
  await buildImage(image, { archive: archiveOf(release), source: folder });
  writeFileSync(finished, '');
}

const buildOnce = (release: Release): Promise<void> => withLock('release', () => build(release));
const loadOnNodes = (lab: Lab, release: Release): Promise<unknown> =>
  Promise.all(NODES.map((node) => loadImage(lab, node, archiveOf(release))));

/** Three nodes that run a release through its own chart, and have this checkout's image too. */
export async function bootRelease(lab: Lab, release: Release, options?: ClusterOptions): Promise<void> {
  await buildOnce(release);
  await bootNodes(lab, options);
  await step(`Installing release ${release.version}`, async () => {
    await loadOnNodes(lab, release);
    await installBerth(lab, { chart: join(release.folder, 'config/chart'), tag: release.tag });
  });
}

/** Three nodes that run this checkout, and have the last release's image too. */
export async function bootBesideLastRelease(lab: Lab, options?: ClusterOptions): Promise<void> {
  await buildOnce(LAST_RELEASE);
  await bootCluster(lab, options);
  await loadOnNodes(lab, LAST_RELEASE);
}

interface AgentSpec {
  updateStrategy: object;
  template: { spec: { containers: [{ args: string[]; startupProbe: object }] } };
}

let ofChart: AgentSpec | undefined;

/** Gives the agents this checkout's image or the last release's, one node after the other or all at once. */
export async function setAgentImage(lab: Lab, image: string, { atOnce = false } = {}): Promise<void> {
  const daemonSet = ['daemonset/berth-agent', '--namespace=berth-system'];
  ofChart ??= JSON.parse(await lab.kubectl('get', ...daemonSet, '--output=jsonpath={.spec}')) as AgentSpec;
  const [{ args, startupProbe }] = ofChart.template.spec.containers;
  const isOld = image === LAST_RELEASE.image;
  const container = isOld
    ? { args: args.filter((arg) => !/^--(started-file|cilium-namespace)=/.test(arg)), startupProbe: null }
    : { args, startupProbe };
  const withoutSurge = { rollingUpdate: { maxUnavailable: atOnce ? '100%' : 1, maxSurge: 0 } };
  const spec = {
    updateStrategy: isOld || atOnce ? withoutSurge : ofChart.updateStrategy,
    template: { spec: { containers: [{ name: 'agent', image, ...container }] } },
  };
  await lab.kubectl('patch', ...daemonSet, '--field-manager=test', `--patch=${JSON.stringify({ spec })}`);
  await awaitRollout(lab);
}
