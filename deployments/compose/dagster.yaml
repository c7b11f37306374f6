# The instance that the webserver, the daemon and the code server share. Runs are processes of the code server.
telemetry:
  enabled: false

storage:
  postgres:
    postgres_db:
      hostname: { env: POSTGRES_HOST }
      port: { env: POSTGRES_PORT }
      username: { env: POSTGRES_USER }
      password: { env: POSTGRES_PASSWORD }
      db_name: { env: POSTGRES_DB }

concurrency:
  # Each set is a pool, so a run stays in the queue while another builds any of its sets.
  pools:
    default_limit: 1
    granularity: run
  runs:
    max_concurrent_runs: 4
    tag_concurrency_limits:
      - key: media_assets/writes
        value:
          applyLimitPerUniqueValue: true
        limit: 1

# This ends runs that never start or never stop. The pipeline's sensor ends those whose process has gone.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  start_timeout_seconds: 180
  cancel_timeout_seconds: 180

retention:
  sensor:
    purge_after_days:
      skipped: 2
