# Required: kafka://HOST:PORT/TOPIC[,TOPIC]
source: ""

image:
  # Required: where you pushed the image built from the Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any of docs/settings.md, by section, such as {model: {dim: 32}}. This becomes a ConfigMap, so no credentials.
# A change restarts the pods, unless it is only to `placements`, which they reload.
settings: {}

auth:
  # false answers anyone who can reach the Service.
  enabled: true
  # A Secret with the key `token` and, to open /v1/user, `personal-token`. A change needs no restart.
  # Without one the chart makes random tokens and keeps them over upgrades.
  existingSecret: ""

kafka:
  # A Secret with the keys `username` and `password`, for SASL.
  existingSecret: ""
  mechanism: SCRAM-SHA-512
  tls:
    # Default: on if there is a login or a certificate.
    enabled: null
    # A Secret with `ca.crt`, for a private certificate authority.
    caSecret: ""
    # A Secret with `tls.crt` and `tls.key`, for mutual TLS.
    clientSecret: ""

storage:
  # s3://BUCKET/PREFIX. The trainer publishes snapshots there, and restores from there if its volume is lost.
  url: ""
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT, AWS_REGION.
  existingSecret: ""

trainer:
  # false if the only trainer is a sidecar in your own pod.
  enabled: true
  # The memory limit decides how many users and items are kept.
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  volume:
    size: 20Gi
    storageClass: ""

# Read-only pods that take over the Service's queries. They need storage.url.
replicas:
  enabled: false
  count: 2
  # A replica answers on one core, so add pods rather than cores.
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  autoscaling:
    enabled: true
    max: 10
    cpuPercent: 60

# For the named template "stream-rec.sidecar"; charts/sidecar-example shows its use.
sidecar:
  # trainer: learns the topic itself. replica: follows the snapshots at storage.url.
  role: trainer
  # Your container asks http://127.0.0.1:PORT.
  port: 8464
  resources:
    requests: {cpu: 250m, memory: 2Gi}
    limits: {memory: 2Gi}

ports:
  http: 8080
  metrics: 9464

service:
  type: ClusterIP
  annotations: {}

monitoring:
  # Default for both: on if the cluster has the Prometheus operator.
  serviceMonitor: null
  prometheusRule: null
  # Labels that your Prometheus selects by, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 30s
  dashboard:
    enabled: true
    labels: {grafana_dashboard: "1"}

serviceAccount:
  # Such as a cloud role that may use storage.url.
  annotations: {}

podSecurityContext:
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch

securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

extraEnv: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
