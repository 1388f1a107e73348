/** The Internet checksum (RFC 1071) of an even number of bytes. `sum` is the sum of any further 16-bit words. */
export function checksum(bytes: Buffer, sum = 0): number {
  for (let offset = 0; offset < bytes.length; offset += 2) sum += bytes.readUInt16BE(offset);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >>> 16);
  return ~sum & 0xffff;
}
