/** The oldest supported releases of other software. Keep the README's table in step. */
export const OLDEST = { kubernetes: '1.28', kernel: '6.1', haproxy: '2.6', cilium: '1.17' };

/** The numbers of a version, without a leading `v` or whatever a distribution has added. */
export const numbersOf = (version: string): string | undefined => /^v?(\d+(?:\.\d+)+)/.exec(version)?.[1];

/** Whether `version` is older than `than`. False if `version` cannot be parsed. */
export function isOlder(version: string, than: string): boolean {
  const numbers = (numbersOf(version) ?? than).split('.').map(Number);
  const differences = than.split('.').map((number, index) => (numbers[index] ?? 0) - Number(number));
  return (differences.find(Boolean) ?? 0) < 0;
}
