FROM rust:1-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --bin kyverno

# The C library and certificate authorities, without a shell. There is no git either, so no policies from git URLs.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/dist/kyverno /usr/local/bin/kyverno
COPY LICENSE /usr/share/doc/kyverno/LICENSE
USER 65532:65532
ENTRYPOINT ["kyverno"]
