FROM node:22-bookworm-slim AS node

FROM python:3.13-slim-bookworm

# npx and uvx start most published MCP servers.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx

# OCR's engine comes with kreuzberg, and its data from here.
RUN apt-get update && apt-get install -y --no-install-recommends tesseract-ocr-eng && rm -r /var/lib/apt/lists

WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
RUN pip install --no-cache-dir --constraint constraints.txt ".[cluster]" uv
# The embedding model, so that tool search downloads nothing.
ENV HF_HUB_CACHE=/opt/models
RUN python -m app.knowledge.minilm && chmod -R a+rX /opt/models

RUN useradd --create-home --uid 1000 narthex && install -d -o narthex -m 700 /data && install -d /config
COPY mcp.json /config/
USER narthex
WORKDIR /config
ENV NARTHEX_DATA_DIR=/data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
    CMD ["python", "-I", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["narthex"]
CMD ["serve", "--host", "0.0.0.0"]
