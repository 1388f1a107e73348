/** Checks that the game-server operators are recent enough for the manual's samples. */
import type { Workload } from '../../api/kubernetes.ts';
import { parseBoolean } from '../../api/values/text.ts';
import { isOlder } from '../../api/versions.ts';
import type { Check } from '../output.ts';
import { containersOf } from './neighbours.ts';

const versionOf = (image: string): string | undefined =>
  /:v?(\d+\.\d+[^@]*)/.exec(image.slice(image.lastIndexOf('/') + 1))?.[1];

export function checkKruiseGame(deployments: Workload[]): Check {
  const name = 'kruise-game';
  const image = deployments
    .flatMap(containersOf)
    .find((container) => container.image.includes('kruise-game-manager'))?.image;
  if (!image) return { name, level: 'ok', message: 'it is not installed' };
  const version = versionOf(image);
  if (!version)
    return { name, level: 'skipped', message: `the image ${image} shows no version; spec.network needs 1.0.0` };
  if (!version.startsWith('0.')) return { name, level: 'ok', message: `${version} works with spec.network` };
  const fix =
    'upgrade it to 1.0.0 or later, or use template annotations as in config/samples/game-servers-by-annotation.yaml';
  return { name, level: 'warning', message: `${version} is too old for spec.network`, fix };
}

/** The feature gate PortPolicyNone came with Agones 1.41, is on by default from 1.49, and is gone from 1.60. */
export function checkAgones(deployments: Workload[]): Check {
  const name = 'Agones';
  const controller = deployments.flatMap(containersOf).find(({ image }) => image.includes('agones-controller'));
  if (!controller) return { name, level: 'ok', message: 'it is not installed' };
  const version = versionOf(controller.image);
  if (!version)
    return {
      name,
      level: 'skipped',
      message: `the image ${controller.image} shows no version; portPolicy: None needs 1.49`,
    };
  const gates = new URLSearchParams(controller.env?.find((each) => each.name === 'FEATURE_GATES')?.value);
  const isOpen = parseBoolean(gates.get('PortPolicyNone') ?? '') ?? !isOlder(version, '1.49');
  if (isOpen && !isOlder(version, '1.41')) return { name, level: 'ok', message: `${version} takes portPolicy: None` };
  const fix =
    "upgrade it to 1.49 or later; from 1.41 on, agones.featureGates=PortPolicyNone=true in Agones's chart does too";
  return { name, level: 'warning', message: `${version} refuses portPolicy: None`, fix };
}
