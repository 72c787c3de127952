image:
  # Build deploy/Dockerfile and push it where the cluster can pull it.
  repository: treefold
  # Default: the chart's appVersion. GPU workers run this tag with "-gpu" added.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Volumes that jobs may read, mounted in the service and every worker. Each becomes a root.
#   - {path: /data, claim: era5}
#   - {path: /results, volume: {nfs: {server: files, path: /results}}, writable: true}
data: []

# More roots: s3://, gs:// or az:// prefixes, or web servers, that jobs may read, and that they may write under.
roots: []
writableRoots: []

# Uploads and results. Without `url`, a volume that the service and every worker mount.
storage:
  url: "" # s3://bucket/prefix, or gs:// or az://
  existingClaim: ""
  size: 100Gi
  storageClass: ""
  # ReadWriteOnce will do on a cluster of one node.
  accessMode: ReadWriteMany

s3:
  endpoint: "" # Default: AWS.
  region: ""
  # A secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a role, annotate the service account.
  # All of its keys become variables, so it can hold GOOGLE_* and AZURE_* too.
  existingSecret: ""

auth:
  # A secret whose key `tokens` holds lines of name:token. Default: one token, made at installation.
  existingSecret: ""

tls:
  # A secret with ca.crt, tls.crt and tls.key, for the Dask ports. Default: a set made at installation.
  existingSecret: ""

# The service's settings, by their names in docs/settings.md: {retention: 86400, device: gpu}.
settings: {}
logLevel: info
# More variables for every container, as in a pod: [{name: TREEFOLD_WORKER_TTL, value: "120"}].
env: []

service:
  type: ClusterIP
  port: 8000
  # The job store, which is SQLite: give it a block device, not a network file system.
  state:
    existingClaim: ""
    size: 10Gi
    storageClass: ""
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

scheduler:
  resources:
    requests: { cpu: "1", memory: 1Gi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2
  # The pod's CPU request, and the worker's threads.
  cores: 2
  # In Mi or Gi. The pod's request and limit, and Dask's limit.
  memory: 8Gi
  # The most that a worker may spill to its node's disk.
  scratch: 50Gi
  # Follows the workers' CPU use, and replaces `replicas`. Needs the cluster's metrics server.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 20
    targetCPUUtilization: 50
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Pods with one NVIDIA GPU each.
gpuWorker:
  replicas: 0
  cores: 4
  memory: 16Gi
  scratch: 50Gi
  runtimeClassName: ""
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  affinity: {}

# Closes the Dask ports to all but this release's pods.
networkPolicy:
  enabled: true

ingress:
  enabled: false
  host: ""
  className: ""
  # The secret with the host's certificate. Tokens are sent in the clear unless something provides TLS.
  tlsSecret: ""
  annotations: {}

serviceAccount:
  annotations: {}

podAnnotations: {}

# Add `supplementalGroups` if only a group may read the data.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
