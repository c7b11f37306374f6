# A Dagster instance on one machine. Its databases live beside this file's copy in DAGSTER_HOME.
telemetry:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 4
    # Two increments of one set at once are safe, but only one of them commits.
    tag_concurrency_limits:
      - key: media_assets/writes
        value:
          applyLimitPerUniqueValue: true
        limit: 1

retention:
  sensor:
    purge_after_days:
      skipped: 2
