/** Parses users' YAML and JSON files, and tracks the line of each field. */
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type Document, isMap, isNode, isScalar, LineCounter, parseAllDocuments } from 'yaml';

export type FieldPath = PropertyKey[];

export interface ReadDocument {
  /** Null for an empty document, or one that has errors. */
  value: unknown;
  errors: { line: number; message: string }[];
  /** The line of a field or, if the field is missing, of its nearest ancestor. */
  lineOf: (path: FieldPath) => number;
}

/** Decodes a file by its byte order mark, as Windows PowerShell writes UTF-16 when it redirects a command's output. */
export const decode = (bytes: Buffer): string => legacyHookDecode(bytes);

/** The offset of a field's key. The value's offset would mislead, as a value may begin on a later line. */
function offsetOf(document: Document, path: FieldPath): number {
  const parent = path.length > 0 ? document.getIn(path.slice(0, -1), true) : undefined;
  const pair = isMap(parent) ? parent.items.find(({ key }) => isScalar(key) && key.value === path.at(-1)) : undefined;
  const node = pair?.key ?? document.getIn(path, true);
  return (isNode(node) ? node.range?.[0] : undefined) ?? (path.length > 0 ? offsetOf(document, path.slice(0, -1)) : 0);
}

/** Explains common copy-and-paste mistakes, for which the YAML parser's own message names no cause. */
function pastingFault(line: string): string | undefined {
  if (line.startsWith('```')) return 'this line is a Markdown fence, not YAML; remove it';
  return /[\u00a0\u202f]/.test(line) ? 'this line has a no-break space; type a plain one' : undefined;
}

export function readDocuments(text: string): ReadDocument[] {
  const lineCounter = new LineCounter();
  const lines = text.split(/\r\n?|\n/);
  const documents = parseAllDocuments(lines.join('\n'), { lineCounter, prettyErrors: false, merge: true });
  return [...documents].map((document) => {
    const lineOf = (path: FieldPath): number => lineCounter.linePos(offsetOf(document, path)).line;
    const errors = document.errors.map(({ pos, message }) => {
      const { line } = lineCounter.linePos(pos[0]);
      return { line, message: pastingFault(lines[line - 1] ?? '') ?? message };
    });
    try {
      return { value: errors.length > 0 ? null : (document.toJS() as unknown), errors, lineOf };
    } catch (error) {
      return { value: null, errors: [{ line: lineOf([]), message: (error as Error).message }], lineOf };
    }
  });
}
