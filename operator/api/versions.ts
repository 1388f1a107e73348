/** The oldest releases of other software that Berth is meant for. The README's table has the same. */
export const OLDEST = { kubernetes: '1.28', kernel: '6.1', haproxy: '2.6', cilium: '1.17' };

/** The numbers of a version, without a leading `v` or whatever a distribution has added. */
export const numbersOf = (version: string): string | undefined => /^v?(\d+(?:\.\d+)+)/.exec(version)?.[1];

/** False if the version cannot be read. */
export function isOlder(version: string, than: string): boolean {
  const numbers = (numbersOf(version) ?? than).split('.').map(Number);
  const differences = than.split('.').map((number, index) => (numbers[index] ?? 0) - Number(number));
  return (differences.find(Boolean) ?? 0) < 0;
}
