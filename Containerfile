# The image for `fer-audit launch kubernetes`: podman build --tag fer-audit .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock REPORT_TEMPLATE.md ./
COPY src src
COPY benchmarks benchmarks
RUN cargo install --locked --path . --root /installed

# It has NVRTC, cuBLASLt and cuDNN. The same program runs on a CPU where there is no GPU.
FROM nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04
# Only the importer of GEMEP's videos needs this.
RUN apt-get update && apt-get install --yes --no-install-recommends ffmpeg && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/bin/fer-audit /usr/local/bin/
ENTRYPOINT ["fer-audit"]
