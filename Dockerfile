ARG BASE=python:3.14-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/driftgauge
COPY requirements.txt /src/
RUN /opt/driftgauge/bin/pip install --no-cache-dir --no-deps --requirement /src/requirements.txt
COPY pyproject.toml README.md /src/
COPY service /src/service
COPY clients/python/driftgauge_client /src/clients/python/driftgauge_client
RUN /opt/driftgauge/bin/pip install --no-cache-dir --no-deps /src

FROM ${BASE}
COPY --from=build /opt/driftgauge /opt/driftgauge
ENV PATH=/opt/driftgauge/bin:$PATH HF_HOME=/models/hub DRIFTGAUGE_CACHE_DIR=/models/driftgauge
RUN useradd --uid 10001 driftgauge && install --directory --owner driftgauge /models
USER 10001

# To bake models into the image: --build-arg FETCH="embedder local"
ARG FETCH=""
RUN for name in ${FETCH}; do driftgauge fetch "$name" || exit 1; done

EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz', timeout=4)"]
ENTRYPOINT ["driftgauge"]
CMD ["serve", "--host", "0.0.0.0"]
