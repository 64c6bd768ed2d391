FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/driftgauge \
    && /opt/driftgauge/bin/pip install --no-cache-dir --constraint constraints.txt ".[aws,fast,registry]"

FROM python:3.13-slim-trixie
COPY --from=build /opt/driftgauge /opt/driftgauge
RUN useradd --uid 10001 --user-group --no-create-home driftgauge && install -d -o 10001 -g 10001 /data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
# Inside a container, loopback would be out of everyone's reach. Publishing the port is the choice to open it.
ENV PATH=/opt/driftgauge/bin:$PATH DRIFTGAUGE_LISTEN=0.0.0.0:9464 PYTHONUNBUFFERED=1
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["driftgauge"]
CMD ["run"]
