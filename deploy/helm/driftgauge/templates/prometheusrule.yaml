{{- if .Values.prometheusRule.enabled -}}
{{- include "driftgauge.needsProvisioned" .Values.provisioned.ruleGroups -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "driftgauge.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups: {{ toJson .Values.provisioned.ruleGroups }}
{{- end }}
