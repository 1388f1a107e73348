# Run `make image`, or `make build` before building this by hand: it copies the bundle from the checkout.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install --yes --no-install-recommends conntrack haproxy iproute2 nftables \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

COPY node_modules/koffi /opt/berth/node_modules/koffi
COPY node_modules/@koromix /opt/berth/node_modules/@koromix
COPY scripts/berth-proxy /usr/local/bin/
COPY LICENSE dist/berth.cjs /opt/berth/
RUN chmod -R a+rX /opt/berth /usr/local/bin/berth-proxy && ln -s /opt/berth/berth.cjs /usr/local/bin/berth

# A small young generation saves some 20 MiB in each process.
ENV NODE_OPTIONS=--max-semi-space-size=2
USER 65532:65532
ENTRYPOINT ["node", "/opt/berth/berth.cjs"]
