import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect } from 'chai';
import { register } from 'prom-client';
import { cacheAge } from '../../../operator/lib/metrics.ts';

async function collectGarbage() {
  setFlagsFromString('--expose-gc');
  // A WeakRef keeps its target until the current turn of the event loop has ended.
  await setImmediate();
  runInNewContext('gc')();
}

/** Reports a cache's age until any of the controllers aborts, as a watch does that can end early. */
function addCache(...controllers) {
  const cache = { age: 1 };
  cacheAge.from(() => [[{}, cache.age]], AbortSignal.any(controllers.map(({ signal }) => signal)));
  return new WeakRef(cache);
}

describe('the age of the caches', () => {
  it('is that of the oldest, where several namespaces are watched alike', async () => {
    const stop = new AbortController();
    for (const age of [20, 30, 25]) cacheAge.from(() => [[{ kind: 'pods', selector: '' }, age]], stop.signal);
    const text = await register.getSingleMetricAsString('berth_cache_age_seconds');
    stop.abort();
    expect(text).to.match(/kind="pods",selector=""} 30$/m);
  });

  it('keeps no cache in memory once its watch has ended', async () => {
    const [term, watch] = [new AbortController(), new AbortController()];
    const cache = addCache(term, watch);
    await collectGarbage();
    expect(cache.deref()).to.deep.equal({ age: 1 });
    term.abort();
    await collectGarbage();
    expect(cache.deref()).to.equal(undefined);
  });
});
