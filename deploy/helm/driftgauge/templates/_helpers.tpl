{{- define "driftgauge.name" -}}
{{- ternary .Release.Name (printf "%s-driftgauge" .Release.Name) (contains "driftgauge" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "driftgauge.selector" -}}
app.kubernetes.io/name: driftgauge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes `root`, and may take a `suffix` for the name, more `labels` and `annotations`. */}}
{{- define "driftgauge.metadata" -}}
metadata:
  name: {{ include "driftgauge.name" .root }}{{ .suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "driftgauge.selector" .root | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "driftgauge.needsProvisioned" -}}
{{- $_ := required "run `driftgauge provision DIR --kubernetes`, and give helm `--values DIR/kubernetes/values.yaml`" (ternary "" "given" (empty .)) -}}
{{- end }}
