services:
  narthex:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    ports:
      - "127.0.0.1:${NARTHEX_PORT:-8000}:8000"
    env_file:
      - path: ${NARTHEX_CONFIG_DIR:-.}/.env
        required: false
    environment:
      NARTHEX_ALLOWED_HOSTS: narthex,${NARTHEX_ALLOWED_HOSTS:-}
      NARTHEX_CONFIG_DIR: /config
      NARTHEX_DATA_DIR: /data
    volumes:
      # A folder rather than single files, so that an editor's save is seen by /mcp/reload.
      - ${NARTHEX_CONFIG_DIR:-.}:/config:ro
      - data:/data

volumes:
  data:
