# From the top of the repository: docker build -f docker/Dockerfile -t ipca-stream .
ARG TARGETARCH
FROM python:3.13-slim AS base
# A container's own loopback cannot be published, so the host's port mapping sets who gets in.
ENV PATH=/opt/ipca-stream/bin:$PATH IPCA_STREAM_HOST=0.0.0.0 NUMBA_CACHE_DIR=/opt/ipca-stream/compiled

# numba's cache holds for one processor. These name a whole class of them, and not the builder's.
FROM base AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM base AS base-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM base-$TARGETARCH AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY pipeline /source/pipeline
RUN python -m venv /opt/ipca-stream \
    && pip install --no-cache-dir -c /source/constraints.txt "/source[registry]"
WORKDIR /tmp
RUN ipca-stream simulate --out ticks.parquet \
    && ipca-stream replay ticks.parquet --out residuals.parquet --report report.html \
    && python -c "import polars; polars.read_parquet('ticks.parquet').write_csv('ticks.csv')" \
    && ipca-stream replay ticks.csv --out residuals.csv \
    && ipca-stream select-k ticks.parquet \
    && ipca-stream evaluate ticks.parquet \
    && python -c "from ipca_stream.kafka.worker.preload import warmed_up; warmed_up().__enter__()" \
    && chmod -R a+rX "$NUMBA_CACHE_DIR"

FROM base-$TARGETARCH
COPY --from=build /opt/ipca-stream /opt/ipca-stream
# Debian's zones lack older names such as US/Eastern, so Arrow gets those that Python has.
RUN useradd --uid 10001 --create-home ipca \
    && rm -rf /usr/share/zoneinfo \
    && ln -s /opt/ipca-stream/lib/python3*/site-packages/tzdata/zoneinfo /usr/share/zoneinfo
USER 10001
WORKDIR /home/ipca
EXPOSE 8000
ENTRYPOINT ["ipca-stream"]
CMD ["--help"]
