FROM python:3.11-slim-bookworm AS base

# Compiled kernels are only used on the CPU model that they were made for, and the node's is not the builder's.
# So both are told the same one. x86-64-v3 means AVX2; `--build-arg CPU=x86-64-v4` adds AVX-512.
FROM base AS amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU

FROM base AS arm64
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU

FROM ${TARGETARCH}
ENV NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/opt/stream-rec/kernels \
    PATH=/opt/stream-rec/bin:$PATH \
    HOME=/tmp
RUN --mount=type=bind,target=/src \
    python -m venv /opt/stream-rec \
    && pip install --no-cache-dir --constraint /src/constraints.txt "/src[registry,msk]"
ARG DIM
RUN python -m stream_rec.warmup $DIM \
    && python -m stream_rec_consumers.warmup \
    && chmod -R a+rX /opt/stream-rec/kernels \
    && install -d -o 10001 -g 10001 /var/lib/stream-rec

USER 10001:10001
WORKDIR /var/lib/stream-rec
EXPOSE 8080 9464
ENTRYPOINT ["stream-rec"]
CMD ["--help"]
