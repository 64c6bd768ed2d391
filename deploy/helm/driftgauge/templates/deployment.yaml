{{- include "driftgauge.needsProvisioned" .Values.provisioned.files -}}
apiVersion: apps/v1
kind: Deployment
{{ include "driftgauge.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  # A replica that cannot use its settings is never ready, so the rollout stops with all the old ones running.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "driftgauge.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "driftgauge.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $scrape := ternary (dict) (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") .Values.serviceMonitor.enabled }}
      annotations: {{- merge (dict) .Values.podAnnotations $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | default (include "driftgauge.name" .) }}
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would add DRIFTGAUGE_ variables.
      terminationGracePeriodSeconds: 60
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "driftgauge.selector" . | nindent 14 }}
      containers:
        - name: driftgauge
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: [run, --config, {{ base .Values.provisioned.settings | quote }}]
          # Beside the settings, so that `kubectl exec` finds them.
          workingDir: {{ printf "/etc/driftgauge/%s" .Values.provisioned.settings | dir | quote }}
          env:
            - {name: DRIFTGAUGE_LISTEN, value: "0.0.0.0:9464"}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/driftgauge, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.secrets }}
            - {name: secrets, mountPath: /etc/driftgauge-secrets, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        # A ConfigMap is named for its content. So a change rolls the pods, and an old pod keeps its own files.
        - name: files
          projected:
            sources:
              {{- range $path, $name := .Values.provisioned.files }}
              - configMap: {name: {{ $name | quote }}, items: [{key: content, path: {{ $path | quote }}}]}
              {{- end }}
        - {name: scratch, emptyDir: {sizeLimit: 256Mi}}
        {{- with .Values.secrets }}
        - name: secrets
          projected:
            defaultMode: 288  # 0440
            sources:
              {{- range . }}
              - secret: {name: {{ . | quote }}}
              {{- end }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
