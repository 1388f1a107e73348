# Run `make image`. To build this by hand, run `make image-inputs` first: it copies the bundle and koffi from dist/.
ARG BASE=node:24-trixie-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install --yes --no-install-recommends bird2 haproxy iproute2 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

ARG TARGETARCH
COPY dist/native/${TARGETARCH}/node_modules /opt/berth/node_modules
COPY scripts/berth-bgp scripts/berth-proxy /usr/local/bin/
COPY LICENSE dist/berth.cjs dist/l2-thread.cjs /opt/berth/
RUN chmod -R a+rX /opt/berth /usr/local/bin/berth-* && ln -s /opt/berth/berth.cjs /usr/local/bin/berth

# These keep each process small: V8 favours memory over speed and has one helper thread, and malloc hands large blocks back at once.
ENV NODE_OPTIONS=--max-semi-space-size=2 MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=262144
USER 65532:65532
ENTRYPOINT ["node", "--optimize-for-size", "--v8-pool-size=1", "/opt/berth/berth.cjs"]
