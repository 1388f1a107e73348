/** Finds fields that would be ignored. A misspelt or wrongly indented `sourceRanges` must not open the address. */
import type { FieldPath } from '../../../api/values/documents.ts';
import { claimSpecSchema, claimStatusSchema } from '../../../api/schema/claim.ts';

export type Fault = [path: FieldPath, message: string];
type RawFields = Record<string, unknown>;

/** The lists and maps that Kubernetes itself puts into metadata. */
const METADATA_COLLECTIONS = ['labels', 'annotations', 'ownerReferences', 'finalizers', 'managedFields'];

const fieldsOf = (value: unknown): RawFields => (typeof value === 'object' && value ? (value as RawFields) : {});
const isSpecField = (key: string): boolean => Object.hasOwn(claimSpecSchema.shape, key);

const strays = (value: unknown, path: FieldPath, isStray: (key: string, value: unknown) => boolean): Fault[] =>
  Object.entries(fieldsOf(value))
    .filter(([key, inner]) => isStray(key, inner))
    .map(([key]) => [
      [...path, key],
      isSpecField(key) ? 'belongs directly under spec; check the indentation' : 'is not a field; check the spelling',
    ]);

/** The fields that a schema has dropped, at any depth. */
export const unknownFields = (given: unknown, parsed: unknown, path: FieldPath): Fault[] => [
  ...strays(given, path, (key) => !Object.hasOwn(fieldsOf(parsed), key)),
  ...Object.entries(fieldsOf(parsed)).flatMap(([key, value]) =>
    unknownFields(fieldsOf(given)[key], value, [...path, Array.isArray(given) ? Number(key) : key]),
  ),
];

/** The agent ignores metadata, so only fields that look like misplaced settings are refused there. */
function strayInMetadata(metadata: unknown): Fault[] {
  const isCollection = (value: unknown): boolean => typeof value === 'object' && !!value;
  const isSetting = (key: string, value: unknown): boolean =>
    isCollection(value) || (isSpecField(key) && typeof value !== 'string');
  return [
    ...strays(metadata, ['metadata'], (key, value) =>
      METADATA_COLLECTIONS.includes(key) ? false : isSpecField(key) || isCollection(value),
    ),
    ...['labels', 'annotations'].flatMap((map) => strays(fieldsOf(metadata)[map], ['metadata', map], isSetting)),
  ];
}

/** kubectl writes the status last, so that is where a line that was appended to its output lands. */
function strayInStatus(status: unknown, spec: unknown): Fault[] {
  const onlyHere = (ranges: unknown): boolean =>
    !fieldsOf(spec).sourceRanges && !(Array.isArray(ranges) && ranges.length === 0);
  return strays(status, ['status'], (key, value) =>
    key === 'sourceRanges' ? onlyHere(value) : !Object.hasOwn(claimStatusSchema.shape, key),
  );
}

export const strayInList = (list: RawFields): Fault[] => [
  ...strays(list, [], (key) => !['apiVersion', 'kind', 'metadata', 'items'].includes(key)),
  ...strayInMetadata(list.metadata),
];

/** Finds stray fields in every part of a claim except its spec. */
export const strayInClaim = (claim: RawFields): Fault[] => [
  ...strays(claim, [], (key) => !['apiVersion', 'kind', 'metadata', 'spec', 'status'].includes(key)),
  ...strayInMetadata(claim.metadata),
  ...strayInStatus(claim.status, claim.spec),
];
