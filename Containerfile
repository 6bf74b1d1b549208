# The image for `fer-audit launch kubernetes`: podman build --tag fer-audit .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock REPORT_TEMPLATE.md ./
COPY src src
COPY benchmarks benchmarks
RUN cargo install --locked --path . --root /installed

# It has NVRTC, cuBLASLt and cuDNN. The same program runs on a CPU where there is no GPU.
FROM docker.io/nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04
# ffmpeg is for the importer of GEMEP's videos, and Python for candidates that are commands.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates ffmpeg python3-venv \
    && rm -rf /var/lib/apt/lists/*
# Add what your own command imports. ONNX Runtime is for `onnx` candidates.
ARG PYTHON_PACKAGES="onnxruntime pillow"
RUN python3 -m venv /opt/python && /opt/python/bin/pip install --no-cache-dir $PYTHON_PACKAGES \
    && ln -s /opt/python/lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so.* /opt/python/libonnxruntime.so
ENV PATH=/opt/python/bin:$PATH ORT_DYLIB_PATH=/opt/python/libonnxruntime.so
COPY --from=build /installed/bin/fer-audit /usr/local/bin/
ENTRYPOINT ["fer-audit"]
