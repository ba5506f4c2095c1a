# Set POSTGRES_PASSWORD and PREFECT_PASSWORD, for example in a file named .env.
name: uplift

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, max_wal_size=4GB, -c, search_path=public]
    environment:
      POSTGRES_USER: uplift
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    configs:
      - source: prefect-database
        target: /docker-entrypoint-initdb.d/prefect.sql
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
    shm_size: 1gb
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, uplift]
      interval: 5s
      retries: 24
    restart: unless-stopped

  prefect:
    build: .
    # Every interface of the container; the host publishes the port on loopback only.
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_HOME: /data/prefect
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: uplift
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      DO_NOT_TRACK: "1"
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 36
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped

  uplift:
    build: .
    command: [uplift, serve]
    environment:
      UPLIFT_HOME: /data
      UPLIFT_DATABASE_URL: postgresql://uplift@postgres:5432/uplift
      UPLIFT_SOURCE_URL: ${UPLIFT_SOURCE_URL:-}
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      PREFECT_HOME: /data/prefect
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD}
    volumes: ["uplift:/data"]
    healthcheck:
      test: [CMD, uplift, status]
      interval: 30s
    depends_on:
      prefect: { condition: service_healthy }
    restart: unless-stopped

configs:
  prefect-database:
    content: CREATE DATABASE prefect;

volumes:
  postgres:
  uplift:
