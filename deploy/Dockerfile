# From the root of the repository: docker build --file deploy/Dockerfile --tag shardine .

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /usr/local

FROM debian:trixie-slim
RUN install -d -o 999 -g 999 /data
COPY --from=build /usr/local/bin/shardine /usr/local/bin/shardine
USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379 9121
ENTRYPOINT ["shardine"]
