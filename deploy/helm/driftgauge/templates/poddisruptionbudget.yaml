apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "driftgauge.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  # One model's trouble makes every replica unready, and that must not stop a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "driftgauge.selector" . | nindent 6 }}
