// Builds dist/berth.cjs, and the agent's layer 2 thread beside it.
// Everything but koffi is bundled, because the override that gives the operator framework a
// current Kubernetes client applies to this checkout only, and not to whoever installs the package.
import { renameSync } from 'node:fs';
import { build } from 'esbuild';
import { listPackages } from './bundled-packages.mjs';

// Berth uses the client's kubeconfig reader alone. Its generated API classes would cost each process 20 MiB.
// Only they call node-fetch, so that is left out too. So are prom-client's own metrics, and its support for clusters.
const slim = {
  name: 'slim',
  setup(bundle) {
    const client = './node_modules/@kubernetes/client-node/dist';
    const modules = {
      '@kubernetes/client-node': `export { KubeConfig } from '${client}/config.js'; export class CoreV1Api {}`,
      './gen/index.js': `export { ServerConfiguration } from '${client}/gen/servers.js';
        export { createConfiguration } from '${client}/gen/configuration.js';`,
      'prom-client': `export { default as Counter } from './node_modules/prom-client/lib/counter.js';
        export { default as Gauge } from './node_modules/prom-client/lib/gauge.js';
        export { default as Histogram } from './node_modules/prom-client/lib/histogram.js';
        export { globalRegistry as register } from './node_modules/prom-client/lib/registry.js';`,
      'node-fetch': `export class Headers {} export default () => { throw new Error('node-fetch is not bundled'); };`,
    };
    bundle.onResolve(
      { filter: /^(@kubernetes\/client-node|node-fetch|prom-client|\.\/gen\/index\.js)$/ },
      ({ path }) => ({
        path,
        namespace: 'slim',
      }),
    );
    bundle.onLoad({ filter: /./, namespace: 'slim' }, ({ path }) => ({ contents: modules[path], resolveDir: '.' }));
  },
};

// Most agents never use these modules. To save memory, they are loaded when an export is first read.
const LAZY = {
  gaxios: ['instance'],
  'js-yaml': ['load'],
  'jsonpath-plus': ['JSONPath'],
  'openid-client': ['discovery', 'refreshTokenGrant'],
  'socks-proxy-agent': ['SocksProxyAgent'],
  '../../api/schema/bgp.ts': ['peerSpecSchema'],
  '../schema/common.ts': ['forwardingSchema'],
};

const lazily = {
  name: 'lazily',
  setup(bundle) {
    bundle.onResolve({ filter: /./, namespace: 'file' }, ({ path, resolveDir }) =>
      Object.hasOwn(LAZY, path) ? { path, namespace: 'lazy', pluginData: resolveDir } : undefined,
    );
    bundle.onLoad({ filter: /./, namespace: 'lazy' }, ({ path, pluginData: resolveDir }) => ({
      contents: `module.exports = { ${LAZY[path].map((name) => `get ${name}() { return require('${path}').${name}; }`).join()} };`,
      resolveDir,
    }));
  },
};

const ENTRIES = { 'l2-thread': 'operator/agent/announce/l2/thread.ts', berth: 'operator/main.ts' };

const { metafile } = await build({
  entryPoints: ENTRIES,
  outdir: 'dist',
  outExtension: { '.js': '.new.cjs' },
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  format: 'cjs',
  external: ['koffi'],
  supported: { 'dynamic-import': false },
  // V8 keeps the source in memory.
  minify: true,
  plugins: [slim, lazily],
  logLevel: 'warning',
  metafile: true,
});
listPackages(metafile);
// In one step, as a test may be running the last one.
for (const name of Object.keys(ENTRIES)) renameSync(`dist/${name}.new.cjs`, `dist/${name}.cjs`);
