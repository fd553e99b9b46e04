# From the project's root: docker build --file deploy/Dockerfile --tag threadcite .
FROM python:3.15-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY bot bot
COPY adapters adapters
COPY storage storage
RUN python -m venv /opt/threadcite \
    && /opt/threadcite/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.15-slim-trixie
# A chart becomes a table if no font has the glyphs of its labels.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        fontconfig fonts-dejavu-core fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home threadcite \
    && install --directory --owner threadcite --group threadcite /data
COPY --from=build /opt/threadcite /opt/threadcite
ENV PATH=/opt/threadcite/bin:$PATH \
    THREADCITE_LISTEN=0.0.0.0:3978
USER 10001:10001
# The settings are mounted here, and a SQLite database lies beside them.
WORKDIR /data
VOLUME /data
EXPOSE 3978
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 3978); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["threadcite"]
CMD ["serve"]
