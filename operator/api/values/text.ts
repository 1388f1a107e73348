/** Parses values that users type, and formats values for messages. */

/** Splits at commas and line ends, and drops spaces, blanks and repeats. */
export const parseList = (text: string | undefined): string[] => tidy((text ?? '').split(/[,\n]/));

export const tidy = (items: readonly string[]): string[] => [
  ...new Set(items.map((item) => item.trim()).filter(Boolean)),
];

export function parseBoolean(text: string): boolean | undefined {
  const word = text.trim().toLowerCase();
  if (['1', 't', 'true', 'yes', 'on'].includes(word)) return true;
  return ['0', 'f', 'false', 'no', 'off'].includes(word) ? false : undefined;
}

export const parseChoice = <T extends string>(text: string, choices: readonly T[]): T | undefined =>
  choices.find((choice) => choice.toLowerCase() === text.trim().toLowerCase());

const LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

/** A DNS name, in lower case and without a final dot. */
export function parseHostname(text: string): string | undefined {
  const name = text.trim().toLowerCase().replace(/\.$/, '');
  return name.length <= 253 && name.split('.').every((label) => LABEL.test(label)) && !/^[\d.]+$/.test(name)
    ? name
    : undefined;
}

export const DURATION = /^\d{1,5}(ms|s)$/;

/** Converts a text that matches `DURATION` to milliseconds. */
export const millisecondsOf = (text: string): number => parseInt(text) * (text.endsWith('ms') ? 1 : 1000);

export function parsePort(text: string): number | undefined {
  const port = /^\d{1,5}$/.test(text.trim()) ? Number(text) : 0;
  return port >= 1 && port <= 65535 ? port : undefined;
}

export function parseAsn(text: string): number | undefined {
  const asn = /^\d{1,10}$/.test(text.trim()) ? Number(text) : 0;
  return asn >= 1 && asn < 2 ** 32 ? asn : undefined;
}

/** A user's value, made safe and short enough for a message. */
export const quote = (text: string): string => JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}...` : text);

/** The first few of a list, for a message. */
export const someOf = (items: readonly string[], most = 5): string =>
  items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');

/** The first few messages, and one that counts the rest. */
export const firstFew = (messages: readonly string[], most: number): string[] =>
  messages.length > most ? [...messages.slice(0, most - 1), `and ${messages.length - most + 1} more`] : [...messages];

/** Replaces control and format characters, so that text from the cluster or a file cannot control a terminal. */
export const printable = (text: string): string => text.replace(/[\p{Cc}\p{Cf}]/gu, '?');
