name: media-assets

x-database: &database
  POSTGRES_USER: dagster
  POSTGRES_DB: dagster
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env, as README.md shows}

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?put it in .env, as README.md shows}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?put it in .env, as README.md shows}

x-bucket: &bucket
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

x-instance: &instance
  <<: *database
  POSTGRES_HOST: postgres
  POSTGRES_PORT: "5432"
  CODE_HOST: code
  CODE_PORT: "4000"

x-dagster: &dagster
  build:
    context: ../..
    dockerfile: deployments/compose/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *instance
  volumes: ["logs:/opt/dagster/storage"]

x-patience: &patience
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 2m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment: *database
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=dagster]

  s3:
    # Not older: 4.16 lets several conditional puts of one key succeed, which would lose commits.
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the rest listens inside the container alone.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  make-bucket:
    <<: *dagster
    restart: "no"
    # A source refuses a prefix with no key at all, which it cannot tell from a mistyped one.
    command:
      - python
      - -c
      - |
        import s3fs
        s3 = s3fs.S3FileSystem()
        s3.makedirs("media", exist_ok=True)
        s3.touch("media/inbox/.keep")
    environment: *bucket
    depends_on:
      s3: { condition: service_healthy }

  make-tables:
    <<: *dagster
    restart: "no"
    command: [dagster, instance, migrate]
    depends_on:
      postgres: { condition: service_healthy }

  code:
    <<: *dagster
    command: [dagster, api, grpc, --python-file=pipeline.py, --host=0.0.0.0, --port=4000]
    environment:
      <<: [*instance, *bucket]
      MEDIA_ASSETS_STORE: s3://media/store
      MEDIA_ASSETS_SOURCE: s3://media/inbox
      MEDIA_ASSETS_SENSORS: "on"
      EXPORT_URL: s3://media/public
    depends_on:
      make-bucket: { condition: service_completed_successfully }
      make-tables: { condition: service_completed_successfully }
    healthcheck:
      <<: *patience
      test: [CMD, dagster, api, grpc-health-check, --host=127.0.0.1, --port=4000]

  webserver:
    <<: *dagster
    command: [dagster-webserver, --workspace=/opt/dagster/workspace.yaml, --host=0.0.0.0, --port=3000]
    ports: ["127.0.0.1:3000:3000"] # the UI has no login
    depends_on:
      code: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, --workspace=/opt/dagster/workspace.yaml]
    depends_on:
      code: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, dagster-daemon, liveness-check]

volumes:
  logs:
  postgres:
  s3:
