x-gateway: &gateway
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  env_file:
    - path: ${NARTHEX_CONFIG_DIR:-.}/.env
      required: false

# A folder rather than single files, so that an editor's save is seen by /mcp/reload.
x-config: &config ${NARTHEX_CONFIG_DIR:-.}:/config:ro

x-replica: &replica
  <<: *gateway
  profiles: [cluster]
  environment:
    NARTHEX_ALLOWED_HOSTS: proxy,${NARTHEX_ALLOWED_HOSTS:-}
    NARTHEX_CONFIG_DIR: /config
    NARTHEX_DATA_DIR: /data
    NARTHEX_DATABASE_URL: postgresql://narthex@postgres/narthex
    NARTHEX_TEMPORAL_ADDRESS: temporal:7233
    NARTHEX_URL: http://127.0.0.1:8000
    PGPASSWORD: ${POSTGRES_PASSWORD:-narthex}
  volumes: [*config]
  networks: [default, storage]
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_started}

services:
  narthex:
    <<: *gateway
    ports:
      - "127.0.0.1:${NARTHEX_PORT:-8000}:8000"
    environment:
      NARTHEX_ALLOWED_HOSTS: narthex,${NARTHEX_ALLOWED_HOSTS:-}
      NARTHEX_CONFIG_DIR: /config
      NARTHEX_DATA_DIR: /data
    volumes: [*config, data:/data]

  # `docker compose up proxy` starts the cluster. Its .env needs NARTHEX_TOKEN and NARTHEX_SECRET_KEY.
  replica-1: *replica
  replica-2: *replica

  proxy:
    profiles: [cluster]
    image: caddy:2
    restart: unless-stopped
    ports:
      - "127.0.0.1:${NARTHEX_CLUSTER_PORT:-8080}:8000"
    configs:
      - {source: caddy, target: /etc/caddy/Caddyfile}
    depends_on: [replica-1, replica-2]

  postgres:
    profiles: [cluster]
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: narthex
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-narthex}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=narthex]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [storage]

  # The development server, which keeps nothing: the replicas tell it of their runs again when it restarts.
  temporal:
    profiles: [cluster]
    image: temporalio/temporal
    restart: unless-stopped
    command: [server, start-dev, --headless, --ip, 0.0.0.0]
    networks: [storage]

configs:
  caddy:
    content: |
      :8000 {
        reverse_proxy replica-1:8000 replica-2:8000 {
          # One credential keeps to one replica, as the sessions of MCP and ACP need.
          lb_policy header Authorization
          lb_try_duration 5s
          health_uri /ready
          health_interval 2s
          health_headers {
            Host localhost
          }
        }
      }

networks:
  storage: {internal: true}

volumes:
  data:
  postgres:
