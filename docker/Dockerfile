# From the top of the repository: docker build -f docker/Dockerfile -t ipca-stream .
FROM python:3.13-slim AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY pipeline /source/pipeline
RUN python -m venv /opt/ipca-stream \
    && /opt/ipca-stream/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.13-slim
COPY --from=build /opt/ipca-stream /opt/ipca-stream
RUN useradd --uid 10001 --create-home ipca
USER 10001
WORKDIR /home/ipca
# A container's own loopback cannot be published, so the host's port mapping sets who gets in.
ENV PATH=/opt/ipca-stream/bin:$PATH IPCA_STREAM_HOST=0.0.0.0 NUMBA_CACHE_DIR=/home/ipca/.cache/numba
EXPOSE 8000
ENTRYPOINT ["ipca-stream"]
CMD ["--help"]
