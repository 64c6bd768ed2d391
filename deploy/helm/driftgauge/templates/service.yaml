apiVersion: v1
kind: Service
{{ include "driftgauge.metadata" (dict "root" .) }}
spec:
  selector: {{- include "driftgauge.selector" . | nindent 4 }}
  publishNotReadyAddresses: true  # A replica that is not ready still has to say why.
  ports:
    - {name: http, port: 9464, targetPort: http}
