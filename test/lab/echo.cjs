// The test pods' server (`serve`), and a client for hosts that a test cannot reach from its own process (`tcp`, `udp`).
const dgram = require('node:dgram');
const net = require('node:net');
const os = require('node:os');

const [mode, host, port, text = 'hello'] = process.argv.slice(1);

function answer(from, message) {
  const padding = message === 'large' ? 'x'.repeat(300_000) : undefined;
  const reply = {
    pod: os.hostname(),
    from: from.replace('::ffff:', ''),
    length: message.length,
    text: message.slice(0, 20),
    padding,
  };
  return `${JSON.stringify(reply)}\n`;
}

function serve(number) {
  const udp = dgram.createSocket('udp6').bind(number);
  udp.on('message', (message, peer) => udp.send(answer(peer.address, message.toString()), peer.port, peer.address));
  const tcp = net.createServer({ noDelay: true }, (socket) => {
    socket.on('error', () => undefined);
    socket.on('data', (lines) => {
      for (const line of lines.toString().trim().split('\n')) socket.write(answer(socket.remoteAddress ?? '', line));
    });
  });
  tcp.listen(number);
}

function ask() {
  let reply = '';
  const take = (data) => {
    reply += data.toString();
    if (reply.endsWith('\n')) process.stdout.write(reply, () => process.exit(0));
  };
  if (mode === 'tcp') net.connect(Number(port), host).on('data', take).write(`${text}\n`);
  else
    dgram
      .createSocket(net.isIPv6(host) ? 'udp6' : 'udp4')
      .on('message', take)
      .send(text, Number(port), host);
  setTimeout(() => process.exit(1), Number(process.env.WAIT_MS ?? 5000));
}

if (mode === 'serve') [7777, 7778, 7779].forEach(serve);
else ask();
