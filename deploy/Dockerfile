# From the root of the repository: docker build --file deploy/Dockerfile --tag shardine .

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /usr/local

FROM debian:trixie-slim
# Charts' probes call redis-cli, which Valkey's client stands in for.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libssl3t64 valkey-tools \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/bin/valkey-cli /usr/local/bin/redis-cli \
    && install -d -o 999 -g 999 /data
COPY --from=build /usr/local/bin/shardine /usr/local/bin/shardine
COPY deploy/entrypoint deploy/healthcheck /usr/local/bin/
RUN --mount=type=bind,source=deploy/links,target=/links /links shardine /usr/local/bin
WORKDIR /data
VOLUME /data
EXPOSE 6379 9121
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["healthcheck"]
ENTRYPOINT ["entrypoint"]
CMD ["shardine"]
