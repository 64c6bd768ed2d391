{{- if .Values.dashboards.enabled }}
{{- include "driftgauge.needsProvisioned" .Values.provisioned.dashboards }}
{{- range $name, $json := .Values.provisioned.dashboards }}
---
apiVersion: v1
kind: ConfigMap
{{ include "driftgauge.metadata" (merge (dict "root" $ "suffix" (printf "-%s" $name)) $.Values.dashboards) }}
data:
  driftgauge-{{ $name }}.json: {{ toJson $json }}
{{- end }}
{{- end }}
