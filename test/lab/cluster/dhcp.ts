/** DHCP servers on the lab's hosts. Each keeps its leases in a file, and so across a restart. */
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Lab } from '../lab.ts';
import { until } from '../shell.ts';
import { Daemons } from './router.ts';

export interface Scope {
  /** The first three numbers of the host's /24. */
  subnet: string;
  first: number;
  last: number;
  /** At least 120 for dnsmasq. */
  seconds: number;
  reserved?: { mac: string; address: string };
  /** Neither server is, as it is installed. */
  isAuthoritative?: boolean;
}

export abstract class DhcpServer extends Daemons {
  /** Of each lease in force, the host name by the address. */
  abstract leases(): Record<string, string>;

  protected abstract commandFor(scope: Scope): string[];

  async start(scope: Scope): Promise<this> {
    this.launch(...this.commandFor(scope));
    await until('a DHCP server', async () => (await this.lab.on(this.host, ['ss', '-Hlun'])).includes(':67 '), 60_000);
    return this;
  }

  /** Call it while the server is stopped. */
  forget(): void {
    rmSync(join(this.folder, 'leases'), { force: true });
  }

  protected rows(separator: string): string[][] {
    const file = join(this.folder, 'leases');
    const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
    return lines.filter((line) => /^\d/.test(line)).map((line) => line.split(separator));
  }
}

export class Dnsmasq extends DhcpServer {
  constructor(lab: Lab, host: string) {
    super(lab, host, 'dnsmasq');
  }

  leases(): Record<string, string> {
    return Object.fromEntries(this.rows(' ').map(([, , address = '', name = '']) => [address, name]));
  }

  protected commandFor({ subnet, first, last, seconds, reserved, isAuthoritative }: Scope): string[] {
    const range = `--dhcp-range=${subnet}.${first},${subnet}.${last},${seconds}`;
    return [
      '/usr/sbin/dnsmasq',
      '--no-daemon',
      '--port=0',
      '--user=root',
      '--conf-file=/dev/null',
      '--dhcp-leasefile=/run/leases',
      range,
      ...(isAuthoritative ? ['--dhcp-authoritative'] : []),
      ...(reserved ? [`--dhcp-host=${reserved.mac},${reserved.address}`] : []),
    ];
  }
}

export class Kea extends DhcpServer {
  constructor(lab: Lab, host: string) {
    super(lab, host, 'kea');
  }

  /** Its file is a journal, in which only state 0 is a lease in force. */
  leases(): Record<string, string> {
    const latest = new Map(this.rows(',').map((row) => [row[0]!, row]));
    const inForce = [...latest].filter(([, row]) => row[9] === '0' && Number(row[4]) * 1000 > Date.now());
    return Object.fromEntries(inForce.map(([address, row]) => [address, row[8]!]));
  }

  protected commandFor({ subnet, first, last, seconds, reserved, isAuthoritative }: Scope): string[] {
    const reservations = reserved ? [{ 'hw-address': reserved.mac, 'ip-address': reserved.address }] : [];
    const Dhcp4 = {
      'interfaces-config': {
        interfaces: ['eth0'],
        'service-sockets-max-retries': 20,
        'service-sockets-retry-wait-time': 500,
      },
      'lease-database': { type: 'memfile', name: '/run/leases' },
      authoritative: !!isAuthoritative,
      'valid-lifetime': seconds,
      subnet4: [
        { id: 1, subnet: `${subnet}.0/24`, pools: [{ pool: `${subnet}.${first} - ${subnet}.${last}` }], reservations },
      ],
    };
    writeFileSync(join(this.folder, 'kea.json'), JSON.stringify({ Dhcp4 }));
    return ['/usr/sbin/kea-dhcp4', '-c', '/run/kea.json'];
  }
}
