const NAMED: Record<string, string> = {
  'graceful-shutdown': '65535:0',
  'no-export': '65535:65281',
  'no-advertise': '65535:65282',
};

/** Parses a standard community into two numbers, and a large one into three. MetalLB's prefix `large:` is accepted. */
export function parseCommunity(input: string): number[] | undefined {
  const word = input.trim().toLowerCase();
  const text = Object.hasOwn(NAMED, word) ? NAMED[word]! : word;
  if (!/^(\d{1,5}:\d{1,5}|(large:)?\d{1,10}:\d{1,10}:\d{1,10})$/.test(text)) return undefined;
  const parts = text.replace('large:', '').split(':').map(Number);
  return parts.every((part) => part < 2 ** (parts.length === 2 ? 16 : 32)) ? parts : undefined;
}
