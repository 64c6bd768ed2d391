# Written by driftgauge provision. Change the settings, not this file.
groups:
- name: driftgauge
  interval: 10s
  rules:
  - record: driftgauge:expected
    expr: vector(1)
    labels:
      model: fraud
      owner: fraud-team
  - record: driftgauge:owner
    expr: |-
      topk by (model) (1,
        group by (model, owner) (driftgauge_model_info)
        or on (model) driftgauge:expected
        or on (model) group by (model) (driftgauge_fresh)
      )
  - record: driftgauge:incident
    expr: |-
      max by (model, incident, severity, owner, expected, summary, effect, cause, feature, segment, detector, known_event, onset, onset_text, fired_at_text, resolved_at_text, window, versions, reference_id, own_reference, chart_window, chart_measure) (topk by (model, incident) (1,
        (2 * driftgauge_incident_info{severity="red"} or driftgauge_incident_info)
        unless on (model, job, instance) driftgauge_dependency_up{dependency="store"} == 0
      ))
        * on (model) group_left (calibrated, red_within, red_action, yellow_within, yellow_action, training_data, code_revision, feature_pipeline, rollback_target)
        topk by (model) (1, driftgauge_model_info)
      or on (model, incident) max by (model, incident, severity, owner, expected) (topk by (model, incident) (1,
        (2 * driftgauge_incident{severity="red"} or driftgauge_incident)
        unless on (model, job, instance) driftgauge_dependency_up{dependency="store"} == 0
      ))
      or on (model, incident) (
        driftgauge:incident
        unless on (model) (driftgauge_model_info unless on (model, job, instance) driftgauge_dependency_up{dependency="store"} == 0)
        and on (model) (driftgauge:owner or last_over_time(driftgauge_fresh[1d]))
      )
      or on (model, incident) (
        driftgauge:incident{severity="yellow"} and on (model, incident) last_over_time(ALERTS{alertname="DriftgaugeDriftYellow", alertstate="pending"}[5m])
      )
  - alert: DriftgaugeDriftRed
    expr: max by (model, incident, owner) (driftgauge:incident{severity="red", expected!="true"})
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: {{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .summary }}{{ with .effect }} {{ . }}{{ end }}{{ end }}{{ end }}'
      description: |-
        {{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .summary }}{{ with .effect }}
        {{ . }}{{ end }}
        Points to: {{ .cause }}
        Onset: {{ .onset_text }}; {{ .severity }} at {{ .fired_at_text }}{{ with .resolved_at_text }}; ended at {{ . }}{{ end }} (event time)
        Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}{{ with .window }}; window: {{ . }}{{ end }}{{ with .versions }}
        Model versions seen: {{ . }}{{ end }}
        Reference: {{ .reference_id }}{{ with .training_data }}
        Training data: {{ . }}{{ end }}{{ with .code_revision }}
        Code revision: {{ . }}{{ end }}{{ with .feature_pipeline }}
        Feature pipeline: {{ . }}{{ end }}{{ with .rollback_target }}
        Rollback target: {{ . }}{{ end }}
        Owner: {{ .owner }}, to respond within {{ .red_within }}
        Agreed action: {{ .red_action }}
        See the events: driftgauge inspect {{ .incident }} --model {{ .model }}
        Record the verdict: driftgauge ack {{ .incident }} --model {{ .model }} --verdict VERDICT --note TEXT{{ end }}{{ end }}{{ with printf "max by (unit) (driftgauge_incident_cost{model=%q,incident=%q,figure='excess'})" $labels.model $labels.incident | query }}
        Cost so far against the reference's rate, on the labels that have come: {{ (first .).Value | printf "%+.0f" }}{{ with (first .).Labels.unit }} {{ . }}{{ end }}{{ end }}{{ with printf "max by (unit) (driftgauge_incident_cost{model=%q,incident=%q,figure='estimated_excess'})" $labels.model $labels.incident | query }}
        Cost so far against the reference's rate, a guess without labels: about {{ (first .).Value | printf "%+.0f" }}{{ with (first .).Labels.unit }} {{ . }}{{ end }}{{ end }}
      id: '{{ $labels.incident }}'
      onset: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .onset }}{{ end }}{{ end }}'
      feature: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .feature }}{{ end }}{{ end }}'
      segment: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .segment }}{{ end }}{{ end }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}&incident={{ $labels.incident }}
      runbook_url: http://localhost:9464/runbook#driftgaugedriftred
      dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model={{ $labels.model | urlquery }}&{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ if ne .feature "(model)" }}var-feature={{ reReplaceAll `^(.*) \(contract\)$` "$1" .feature | urlquery }}&{{ end }}var-segment={{ if .own_reference }}{{ reReplaceAll ",.*" "" .segment | urlquery }}{{ else }}{{ .segment | urlquery }}{{ end }}{{ if .chart_measure }}&var-period={{ .chart_window }}&var-measure={{ .chart_measure }}{{ else if .chart_window }}&var-window={{ .chart_window }}{{ end }}&viewPanel={{ if eq .detector "missing_labels" }}110{{ else if and .chart_measure .own_reference }}108{{ else if and .chart_measure (ne .segment "all") }}111{{ else if .chart_measure }}103{{ else if eq .detector "cusum" }}102{{ else if eq .detector "volume" }}104{{ else if eq .detector "contract" }}109{{ else }}101{{ end }}{{ end }}{{ end }}
  - alert: DriftgaugeDriftYellow
    expr: |-
      max by (model, incident, owner) (
        driftgauge:incident{severity="yellow", expected!="true"}
        or driftgauge:incident and on (model, incident) ALERTS{alertname="DriftgaugeDriftYellow", alertstate="firing"}
      )
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: {{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .summary }}{{ with .effect }} {{ . }}{{ end }}{{ end }}{{ end }}'
      description: |-
        {{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .summary }}{{ with .effect }}
        {{ . }}{{ end }}
        Points to: {{ .cause }}
        Onset: {{ .onset_text }}; {{ .severity }} at {{ .fired_at_text }}{{ with .resolved_at_text }}; ended at {{ . }}{{ end }} (event time)
        Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}{{ with .window }}; window: {{ . }}{{ end }}{{ with .versions }}
        Model versions seen: {{ . }}{{ end }}
        Reference: {{ .reference_id }}{{ with .training_data }}
        Training data: {{ . }}{{ end }}{{ with .code_revision }}
        Code revision: {{ . }}{{ end }}{{ with .feature_pipeline }}
        Feature pipeline: {{ . }}{{ end }}{{ with .rollback_target }}
        Rollback target: {{ . }}{{ end }}
        Owner: {{ .owner }}, to respond within {{ .yellow_within }}
        Agreed action: {{ .yellow_action }}
        See the events: driftgauge inspect {{ .incident }} --model {{ .model }}
        Record the verdict: driftgauge ack {{ .incident }} --model {{ .model }} --verdict VERDICT --note TEXT{{ end }}{{ end }}{{ with printf "max by (unit) (driftgauge_incident_cost{model=%q,incident=%q,figure='excess'})" $labels.model $labels.incident | query }}
        Cost so far against the reference's rate, on the labels that have come: {{ (first .).Value | printf "%+.0f" }}{{ with (first .).Labels.unit }} {{ . }}{{ end }}{{ end }}{{ with printf "max by (unit) (driftgauge_incident_cost{model=%q,incident=%q,figure='estimated_excess'})" $labels.model $labels.incident | query }}
        Cost so far against the reference's rate, a guess without labels: about {{ (first .).Value | printf "%+.0f" }}{{ with (first .).Labels.unit }} {{ . }}{{ end }}{{ end }}
      id: '{{ $labels.incident }}'
      onset: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .onset }}{{ end }}{{ end }}'
      feature: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .feature }}{{ end }}{{ end }}'
      segment: '{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ .segment }}{{ end }}{{ end }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}&incident={{ $labels.incident }}
      runbook_url: http://localhost:9464/runbook#driftgaugedriftyellow
      dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model={{ $labels.model | urlquery }}&{{ with printf "driftgauge:incident{model=%q,incident=%q}" $labels.model $labels.incident | query }}{{ with (first .).Labels }}{{ if ne .feature "(model)" }}var-feature={{ reReplaceAll `^(.*) \(contract\)$` "$1" .feature | urlquery }}&{{ end }}var-segment={{ if .own_reference }}{{ reReplaceAll ",.*" "" .segment | urlquery }}{{ else }}{{ .segment | urlquery }}{{ end }}{{ if .chart_measure }}&var-period={{ .chart_window }}&var-measure={{ .chart_measure }}{{ else if .chart_window }}&var-window={{ .chart_window }}{{ end }}&viewPanel={{ if eq .detector "missing_labels" }}110{{ else if and .chart_measure .own_reference }}108{{ else if and .chart_measure (ne .segment "all") }}111{{ else if .chart_measure }}103{{ else if eq .detector "cusum" }}102{{ else if eq .detector "volume" }}104{{ else if eq .detector "contract" }}109{{ else }}101{{ end }}{{ end }}{{ end }}
    for: 10m
  - alert: DriftgaugeServiceDown
    expr: |-
      (
        max by (model) (driftgauge:expected) unless on (model) driftgauge_fresh
      ) * on (model) group_left (owner) driftgauge:owner
    for: 2m
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: no replica of driftgauge answers'
      description: Nothing watches this model. Check that driftgauge runs and that Prometheus can reach it. Events wait in Kafka meanwhile, and open incidents stay open.
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugeservicedown
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeDependencyDown
    expr: |-
      (
        count by (model, dependency) (driftgauge_dependency_up == 0)
      ) * on (model) group_left (owner) driftgauge:owner
    for: 2m
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: driftgauge cannot use {{ $labels.dependency }}'
      description: 'Replicas affected: {{ $value }}. Each gives the reason at /readyz, and keeps trying.'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugedependencydown
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeEvaluationStale
    expr: |-
      (
        max by (model) (driftgauge_fresh) == 0
      ) * on (model) group_left (owner) driftgauge:owner
    for: 2m
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: drift is not being evaluated'
      description: driftgauge answers, but has not evaluated this model for minutes. Read /healthz and its log.
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugeevaluationstale
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeNoTraffic
    expr: |-
      (
        time() - max by (model) (driftgauge_last_event_timestamp_seconds)
          > max by (model) (driftgauge_silence_allowed_seconds)
        or max by (model) (driftgauge_events_total) + max by (model) (driftgauge_events_total offset 15m) == 0
      ) * on (model) group_left (owner) driftgauge:owner
    for: 1m
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: no predictions are being counted'
      description: '{{ if gt $value 0.0 }}The last was counted {{ $value | humanizeDuration }} ago{{ else }}None has ever been counted{{ end }}. Check the producer, then run: driftgauge peek --model {{ $labels.model }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugenotraffic
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeEventTimeStalled
    expr: |-
      (
        max by (model) (driftgauge_stalled) == 1
      ) * on (model) group_left (owner) driftgauge:owner
    for: 2m
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: the events'' timestamps do not advance'
      description: 'Events are counted, but no bucket closes, so drift is not being judged. See their times with: driftgauge peek --model {{ $labels.model }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugeeventtimestalled
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeClockSkew
    expr: |-
      (
        max by (model) (abs(driftgauge_clock_skew_seconds)) > 0
      ) * on (model) group_left (owner) driftgauge:owner
    for: 5m
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: a producer''s clock is off'
      description: 'Some timestamps are {{ $value | humanizeDuration }} from the rest, so those events are judged late or not by CUSUM. For their partitions: driftgauge status --model {{ $labels.model }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugeclockskew
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeReplicasDisagree
    expr: |-
      (
        max by (model) (driftgauge_replicas_disagreeing) > 0
      ) * on (model) group_left (owner) driftgauge:owner
    for: 30m
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: replicas disagree'
      description: 'A rollout has not finished, or a copy with another store is in the consumer group. See which replica, and why: driftgauge status --model {{ $labels.model }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugereplicasdisagree
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeNoVerdict
    expr: |-
      (
        max by (model) (driftgauge_light{aspect="inputs"}) == 1
      ) * on (model) group_left (owner) driftgauge:owner
    for: 3d
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: too little data to judge drift'
      description: For three days no window has held enough events for a verdict, so drift would go unseen.
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugenoverdict
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeLateEvents
    expr: |-
      (
        max by (model) (rate(driftgauge_late_total[30m]))
        / max by (model) (rate(driftgauge_events_total[30m])) > 0.1
      ) * on (model) group_left (owner) driftgauge:owner
    for: 30m
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: many events arrive late'
      description: '{{ $value | humanizePercentage }} of the last half hour''s events came after their bucket had closed, so CUSUM did not see them. Check the producers'' clocks, or raise lateness.'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugelateevents
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=107
  - alert: DriftgaugeLagging
    expr: |-
      (
        max by (model) (driftgauge_lag_messages) > 100000
      ) * on (model) group_left (owner) driftgauge:owner
    for: 15m
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: driftgauge is behind its topic'
      description: '{{ $value | humanize }} messages are unread, so alerts come late. If that does not fall, add replicas.'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugelagging
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=105
  - alert: DriftgaugeRejectingEvents
    expr: |-
      (
        sum by (model) (max by (model, reason) (rate(driftgauge_rejected_total[10m])))
        / (sum by (model) (max by (model, reason) (rate(driftgauge_rejected_total[10m])))
          + max by (model) (rate(driftgauge_events_total[10m]))) > 0.01
      ) * on (model) group_left (owner) driftgauge:owner
    for: 5m
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: messages are being rejected'
      description: '{{ $value | humanizePercentage }} of the last ten minutes'' messages could not be read. For their reasons and offsets: driftgauge status --model {{ $labels.model }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugerejectingevents
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=106
  - alert: DriftgaugeOffsetsLost
    expr: |-
      (
        max by (model) (driftgauge_lost_offsets_total) - (
          max by (model) (max_over_time(driftgauge_lost_offsets_total[7d] offset 1h))
          or 0 * max by (model) (driftgauge_lost_offsets_total)
        ) > 0
      ) * on (model) group_left (owner) driftgauge:owner
    for: 0s
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: Kafka removed messages before they were read'
      description: '{{ $value | humanize }} offsets are lost, and their windows are short of them. Lengthen the topic''s retention.'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}
      runbook_url: http://localhost:9464/runbook#driftgaugeoffsetslost
      dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model={{ $labels.model | urlquery }}&viewPanel=105
