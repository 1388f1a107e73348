// A provisioner that hands out a list of addresses, and keeps its records in a file.
//   TOKEN=secret node example.mjs 0.0.0.0:8080 records.json 192.0.2.120/24@n2 192.0.2.121 2001:db8::120
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const PAGE_SIZE = 20;
const [listen, file, ...entries] = process.argv.slice(2);
const stock = entries.map((entry) => entry.split('@')).map(([address, node]) => ({ address, node }));
const plain = ({ address }) => address.split('/')[0];

function reserve(records, request) {
  const own = records.find(({ key }) => key === request.key);
  if (own) return update(own, request);
  const fitting = stock.filter((each) =>
    request.address ? plain(each) === request.address : each.address.includes(':') === (request.family === 'IPv6'),
  );
  if (fitting.length === 0) return [422, { message: 'not in my list' }];
  const free = fitting.find((each) => !records.some((record) => plain(record) === plain(each)));
  if (!free) return [409, { message: 'taken' }];
  records.push({ ...request, ...free, id: randomUUID() });
  return [201, records.at(-1)];
}

// This is where a real one would set its firewall.
function update(record, { namespace, name, ports, sourceRanges }) {
  return [200, Object.assign(record, { namespace, name, ports, sourceRanges })];
}

function list(records, query) {
  const rest = records
    .filter(({ cluster, id }) => cluster === query.get('cluster') && id > (query.get('cursor') ?? ''))
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  return [200, { items: rest.slice(0, PAGE_SIZE), next: rest.length > PAGE_SIZE ? rest[PAGE_SIZE - 1].id : undefined }];
}

function route(records, method, { pathname, searchParams }, body) {
  if (pathname === '/v1/addresses') return method === 'POST' ? reserve(records, body) : list(records, searchParams);
  const index = records.findIndex(({ id }) => pathname === `/v1/addresses/${id}`);
  if (index < 0) return [404, { message: 'no such record' }];
  if (method === 'PUT') return update(records[index], body);
  if (method !== 'DELETE') return [405, { message: 'use PUT or DELETE' }];
  records.splice(index, 1);
  return [204];
}

async function answer(request) {
  if (request.headers.authorization !== `Bearer ${process.env.TOKEN}`) return [401, { message: 'wrong token' }];
  const body = request.method.startsWith('P') ? await json(request) : undefined;
  // Nothing below waits, so no two requests can take one address.
  const records = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : [];
  const reply = route(records, request.method, new URL(request.url, 'http://host'), body);
  if (request.method === 'GET') return reply;
  writeFileSync(`${file}.new`, JSON.stringify(records));
  renameSync(`${file}.new`, file);
  return reply;
}

if (!process.env.TOKEN || stock.length === 0)
  throw new Error('usage: TOKEN=... node example.mjs HOST:PORT FILE ADDRESS[@NODE]...');
const { hostname, port } = new URL(`http://${listen}`);
createServer((request, response) => {
  void answer(request)
    .catch(({ message }) => [400, { message }])
    .then(([status, body]) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body)),
    );
}).listen(Number(port || 80), hostname);
