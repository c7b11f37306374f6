# Ray's workers for the items of a step. The image must be the very one in values.yaml.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: media
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token # the operator makes one, in a secret with the cluster's name
  enableInTreeAutoscaling: true
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # no item runs here
    template:
      spec:
        securityContext: &not-root
          runAsNonRoot: true
          runAsUser: 10001
        containers:
          - name: ray
            image: &image CHANGE-ME/media-assets:1
            env: &no-statistics
              - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
            ports:
              - { name: gcs-server, containerPort: 6379 }
              - { name: dashboard, containerPort: 8265 }
              - { name: client, containerPort: 10001 }
            resources:
              requests: { cpu: "2", memory: 4Gi }
              limits: { cpu: "2", memory: 4Gi }
  workerGroupSpecs:
    # For transforms with gpus=, add a group whose limits hold nvidia.com/gpu.
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 10
      rayStartParams: {}
      template:
        spec:
          securityContext: *not-root
          containers:
            - name: ray
              image: *image
              env: *no-statistics
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
