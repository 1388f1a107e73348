import { expect } from 'chai';
import { register } from 'prom-client';
import { cacheAge } from '../../../operator/lib/metrics.ts';

describe('the age of the caches', () => {
  it('is that of the oldest, where several namespaces are watched alike', async () => {
    const stop = new AbortController();
    for (const age of [20, 30, 25]) cacheAge.from(() => [[{ kind: 'pods', selector: '' }, age]], stop.signal);
    const text = await register.getSingleMetricAsString('berth_cache_age_seconds');
    stop.abort();
    expect(text).to.match(/kind="pods",selector=""} 30$/m);
  });
});
