# Run `make image`. To build this by hand, run `make image-inputs` first: it copies the bundle and koffi from dist/.
ARG BASE=node:24-trixie-slim
FROM ${BASE} AS programs

RUN apt-get update && apt-get install --yes --no-install-recommends bird2 haproxy iproute2
COPY scripts/copy-programs /
RUN sh /copy-programs /image node haproxy bird birdc ss sh cat env sleep test timeout true

FROM programs AS berth
ARG TARGETARCH
COPY dist/native/${TARGETARCH}/node_modules /berth/opt/berth/node_modules
COPY scripts/berth-bgp scripts/berth-proxy /berth/usr/local/bin/
COPY LICENSE dist/berth.cjs dist/l2-thread.cjs dist/licenses.txt /berth/opt/berth/
COPY dist/packages.tsv /
RUN cat /image/packages.tsv /packages.tsv >/berth/opt/berth/contents.tsv \
 && rm -r /berth/opt/berth/node_modules/koffi/doc /berth/opt/berth/node_modules/koffi/vendor \
 && chmod -R a+rX /berth && ln -s /opt/berth/berth.cjs /berth/usr/local/bin/berth

FROM scratch
COPY --from=programs /image/root /
COPY --from=berth /berth /

# These keep each process small: V8 favours memory over speed, has one compiler and one helper thread, and malloc hands large blocks back at once.
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin NODE_OPTIONS=--max-semi-space-size=2 MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=262144
USER 65532:65532
ENTRYPOINT ["node", "--optimize-for-size", "--no-sparkplug", "--expose-gc", "--compact-on-every-full-gc", "--v8-pool-size=1", "/opt/berth/berth.cjs"]
