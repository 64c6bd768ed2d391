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
  - record: driftgauge:alert
    expr: |-
      max by (model, feature, segment, detector, severity, owner, id, summary, cause, onset, fired_at, window, versions, reference_id) (driftgauge_alert_info)
        * on (model) group_left (calibrated, red_within, red_action, yellow_within, yellow_action, training_data, code_revision, feature_pipeline, rollback_target)
        topk by (model) (1, driftgauge_model_info)
      or on (model, feature, segment, detector, severity, owner) max by (model, feature, segment, detector, severity, owner) (driftgauge_alert)
      or (
        driftgauge:alert unless on (model) driftgauge_model_info
        and on (model) (driftgauge:owner or last_over_time(driftgauge_fresh[1d]))
      )
  - alert: DriftgaugeDriftRed
    expr: max by (model, feature, segment, detector, severity, owner) (driftgauge:alert{severity="red"})
    labels:
      severity: red
    annotations:
      summary: '{{ $labels.model }}: {{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ or .summary .feature }}{{ end }}{{ end }}'
      description: |-
        {{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .summary }}
        Points to: {{ .cause }}
        Onset: {{ .onset }}; fired at {{ .fired_at }} (event time)
        Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}{{ with .window }}; window: {{ . }}{{ end }}{{ with .versions }}
        Model versions seen: {{ . }}{{ end }}
        Reference: {{ .reference_id }}{{ with .training_data }}
        Training data: {{ . }}{{ end }}{{ with .code_revision }}
        Code revision: {{ . }}{{ end }}{{ with .feature_pipeline }}
        Feature pipeline: {{ . }}{{ end }}{{ with .rollback_target }}
        Rollback target: {{ . }}{{ end }}
        Owner: {{ .owner }}, to respond within {{ .red_within }}
        Agreed action: {{ .red_action }}
        See the events: driftgauge inspect {{ .id }} --model {{ .model }}
        Record the verdict: driftgauge ack {{ .id }} --model {{ .model }} --verdict VERDICT --note TEXT{{ end }}{{ end }}
      id: '{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .id }}{{ end }}{{ end }}'
      onset: '{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .onset }}{{ end }}{{ end }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}#alert-{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .id }}{{ end }}{{ end }}
      runbook_url: http://localhost:9464/runbook#driftgaugedriftred
      dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model={{ $labels.model | urlquery }}&{{ if ne $labels.feature "(model)" }}var-feature={{ $labels.feature | urlquery }}&{{ end }}var-segment={{ $labels.segment | urlquery }}&viewPanel={{ if match "^(performance|base_rate|review|missing_labels)$" $labels.detector }}103{{ else if match "^(cusum)$" $labels.detector }}102{{ else if match "^(volume)$" $labels.detector }}104{{ else }}101{{ end }}
  - alert: DriftgaugeDriftYellow
    expr: max by (model, feature, segment, detector, severity, owner) (driftgauge:alert{severity="yellow"})
    labels:
      severity: yellow
    annotations:
      summary: '{{ $labels.model }}: {{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ or .summary .feature }}{{ end }}{{ end }}'
      description: |-
        {{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .summary }}
        Points to: {{ .cause }}
        Onset: {{ .onset }}; fired at {{ .fired_at }} (event time)
        Feature: {{ .feature }}; segment: {{ .segment }}; detector: {{ .detector }}{{ with .window }}; window: {{ . }}{{ end }}{{ with .versions }}
        Model versions seen: {{ . }}{{ end }}
        Reference: {{ .reference_id }}{{ with .training_data }}
        Training data: {{ . }}{{ end }}{{ with .code_revision }}
        Code revision: {{ . }}{{ end }}{{ with .feature_pipeline }}
        Feature pipeline: {{ . }}{{ end }}{{ with .rollback_target }}
        Rollback target: {{ . }}{{ end }}
        Owner: {{ .owner }}, to respond within {{ .yellow_within }}
        Agreed action: {{ .yellow_action }}
        See the events: driftgauge inspect {{ .id }} --model {{ .model }}
        Record the verdict: driftgauge ack {{ .id }} --model {{ .model }} --verdict VERDICT --note TEXT{{ end }}{{ end }}
      id: '{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .id }}{{ end }}{{ end }}'
      onset: '{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .onset }}{{ end }}{{ end }}'
      page_url: http://localhost:9464/?model={{ $labels.model | urlquery }}#alert-{{ with printf "driftgauge:alert{model=%q,feature=%q,segment=%q,detector=%q,severity=%q,owner=%q}" $labels.model $labels.feature $labels.segment $labels.detector $labels.severity $labels.owner | query }}{{ with (first .).Labels }}{{ .id }}{{ end }}{{ end }}
      runbook_url: http://localhost:9464/runbook#driftgaugedriftyellow
      dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model={{ $labels.model | urlquery }}&{{ if ne $labels.feature "(model)" }}var-feature={{ $labels.feature | urlquery }}&{{ end }}var-segment={{ $labels.segment | urlquery }}&viewPanel={{ if match "^(performance|base_rate|review|missing_labels)$" $labels.detector }}103{{ else if match "^(cusum)$" $labels.detector }}102{{ else if match "^(volume)$" $labels.detector }}104{{ else }}101{{ end }}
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
      description: Nothing watches this model. Check that driftgauge runs and that Prometheus can reach it. Events wait in Kafka meanwhile, and open alerts stay open.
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
