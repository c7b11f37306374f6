# Values for the chart dagster/dagster. Change what says CHANGE-ME.
global:
  dagsterHome: /home/media
  postgresqlSecretName: dagster-postgresql

# Your own PostgreSQL. The chart's has a default password.
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  postgresqlHost: CHANGE-ME
  postgresqlUsername: dagster
  postgresqlDatabase: dagster
  postgresqlPassword: ""

telemetry:
  enabled: false

concurrency:
  enabled: true
  # Each set is a pool, so a run stays in the queue while another builds any of its sets.
  pools:
    defaultLimit: 1
    granularity: run
  runs:
    maxConcurrentRuns: 4
    tagConcurrencyLimits:
      - key: media_assets/writes
        value:
          applyLimitPerUniqueValue: true
        limit: 1

retention:
  enabled: true
  sensor:
    purgeAfterDays:
      skipped: 2

dagsterWebserver:
  image: &image
    repository: CHANGE-ME/media-assets
    tag: "1"
    pullPolicy: IfNotPresent
  podSecurityContext: &not-root
    runAsNonRoot: true
    runAsUser: 10001
  # The UI has no login, so it has no ingress. Only root may listen on the chart's port 80.
  service:
    type: ClusterIP
    port: 3000
  readinessProbe:
    httpGet:
      path: /server_info
      port: 3000

dagsterDaemon:
  image: *image
  podSecurityContext: *not-root
  runMonitoring:
    enabled: true
    pollIntervalSeconds: 30
    startTimeoutSeconds: 600

# A run is a pod of the code server's image, with its variables and resources.
runLauncher:
  type: K8sRunLauncher
  config:
    k8sRunLauncher:
      imagePullPolicy: IfNotPresent
      runK8sConfig:
        podSpecConfig:
          securityContext: *not-root

dagster-user-deployments:
  deployments:
    - name: media
      image: *image
      podSecurityContext: *not-root
      dagsterApiGrpcArgs: [--python-file, /opt/pipeline/pipeline.py]
      port: 4000
      includeConfigInLaunchedRuns:
        enabled: true
      env:
        - { name: MEDIA_ASSETS_STORE, value: "s3://CHANGE-ME/store" }
        - { name: MEDIA_ASSETS_SOURCE, value: "s3://CHANGE-ME/inbox" }
        - { name: EXPORT_URL, value: "s3://CHANGE-ME/public" }
        - { name: MEDIA_ASSETS_SENSORS, value: "on" }
        # Without these two, items are processed in the run's own pod.
        - { name: MEDIA_ASSETS_RAY_ADDRESS, value: "ray://media-head-svc:10001" }
        - name: RAY_AUTH_TOKEN
          valueFrom:
            secretKeyRef: { name: media, key: auth_token }
      envSecrets:
        - name: media-s3
      resources:
        requests: { cpu: "1", memory: 2Gi }
