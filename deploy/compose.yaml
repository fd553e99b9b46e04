# From the project's root, with threadcite.toml and .env there and POSTGRES_PASSWORD in .env:
# docker compose --file deploy/compose.yaml --env-file .env up --detach --build
name: threadcite

services:
  bot:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: ../.env
    environment:
      THREADCITE_LISTEN: 0.0.0.0:3978 # Whatever .env says, since the port below depends on it.
      THREADCITE_DATABASE: postgresql://threadcite@database/threadcite
      # Outside the address, where it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - type: bind
        source: ../threadcite.toml
        target: /data/threadcite.toml
        read_only: true
    # For a reverse proxy on this host. Slack's Socket Mode needs no port.
    ports: ["127.0.0.1:3978:3978"]
    depends_on:
      database:
        condition: service_healthy
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: threadcite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it first sets itself up, the server answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, threadcite]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  database:
