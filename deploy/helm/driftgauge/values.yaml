# `driftgauge provision DIR --kubernetes` writes this part, into DIR/kubernetes/values.yaml.
provisioned:
  # The settings file, within the mounted files.
  settings: driftgauge.yaml
  # Each file's ConfigMap, by its path. They lie outside the release, which could not hold thirty references.
  files: {}
  ruleGroups: []
  dashboards: {}

image:
  # Build the Dockerfile, and push the image where the cluster can pull it.
  repository: driftgauge
  # Default: the chart's appVersion. A digest comes before the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More replicas than partitions add nothing.
replicas: 2

# Secrets that exist already. Each of their keys is a file in /etc/driftgauge-secrets.
secrets: []
# As in a container. DRIFTGAUGE_ variables come before the settings. Give passwords with valueFrom.
env: []
envFrom: []

# For one model. `provision` writes the memory for as many as there are.
resources:
  requests: {cpu: 250m, memory: 323Mi}
  limits: {memory: 1Gi}

serviceAccount:
  # Of one that exists already. Otherwise the chart makes one, with no permissions.
  name: ""
  # Such as eks.amazonaws.com/role-arn, for AWS IAM.
  annotations: {}

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
prometheusRule:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
volumes: []
volumeMounts: []
