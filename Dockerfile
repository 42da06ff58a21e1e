# `make image` builds the same contents without Docker, and reads the last five settings from here.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --release --locked --bin serin -- -C target-feature=+crt-static
RUN packaging/image-root target/release/serin /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["/usr/bin/serin"]
CMD ["run"]
