rule_files: [../driftgauge.rules.yml]
evaluation_interval: 1m

tests:
  - name: silence pages only past what the reference allows
    interval: 1m
    input_series:
      - {series: 'driftgauge_last_event_timestamp_seconds{instance="a", model="fraud"}', values: 0+60x5 300x24 1860+60x5}
      - {series: 'driftgauge_last_event_timestamp_seconds{instance="b", model="fraud"}', values: 0+60x5 300x24 1860+60x5}
      - {series: 'driftgauge_silence_allowed_seconds{instance="a", model="fraud"}', values: 900x40}
      - {series: 'driftgauge_silence_allowed_seconds{instance="b", model="fraud"}', values: 900x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: DriftgaugeNoTraffic}
      - eval_time: 25m
        alertname: DriftgaugeNoTraffic
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red}
            exp_annotations:
              summary: "fraud: no predictions are being counted"
              description: "The last was counted 20m 0s ago. Check the producer, then run: driftgauge peek --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugenotraffic
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 32m, alertname: DriftgaugeNoTraffic}

  - name: a model that never gets an event pages too
    interval: 1m
    input_series:
      - {series: 'driftgauge_events_total{instance="a", model="fraud"}', values: 0x20 5x5}
      - {series: 'driftgauge_events_total{instance="b", model="fraud"}', values: 0x20 5x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: DriftgaugeNoTraffic}
      - eval_time: 18m
        alertname: DriftgaugeNoTraffic
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red}
            exp_annotations:
              summary: "fraud: no predictions are being counted"
              description: "None has ever been counted. Check the producer, then run: driftgauge peek --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugenotraffic
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 22m, alertname: DriftgaugeNoTraffic}

  - name: lag that lasts opens a ticket
    interval: 1m
    input_series:
      - {series: 'driftgauge_lag_messages{instance="a", model="fraud"}', values: 0 250000x20 10x5}
      - {series: 'driftgauge_lag_messages{instance="b", model="fraud"}', values: 0 250000x20 10x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: DriftgaugeLagging}
      - eval_time: 18m
        alertname: DriftgaugeLagging
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: driftgauge is behind its topic"
              description: "250k messages are unread, so alerts come late. If that does not fall, add replicas."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugelagging
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=105
      - {eval_time: 23m, alertname: DriftgaugeLagging}

  - name: rejections are a share of all messages, whatever the number of replicas
    interval: 1m
    input_series:
      - {series: 'driftgauge_events_total{instance="a", model="fraud"}', values: 0+900x60}
      - {series: 'driftgauge_events_total{instance="b", model="fraud"}', values: 0+900x60}
      - {series: 'driftgauge_rejected_total{instance="a", model="fraud", reason="broken_json"}', values: 0x10 60+60x19 1200x30}
      - {series: 'driftgauge_rejected_total{instance="b", model="fraud", reason="broken_json"}', values: 0x10 60+60x19 1200x30}
      - {series: 'driftgauge_rejected_total{instance="a", model="fraud", reason="tombstone"}', values: 0x10 40+40x19 800x30}
      - {series: 'driftgauge_rejected_total{instance="b", model="fraud", reason="tombstone"}', values: 0x10 40+40x19 800x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: DriftgaugeRejectingEvents}
      - eval_time: 25m
        alertname: DriftgaugeRejectingEvents
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: messages are being rejected"
              description: "10% of the last ten minutes' messages could not be read. For their reasons and offsets: driftgauge status --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugerejectingevents
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=106
      - {eval_time: 45m, alertname: DriftgaugeRejectingEvents}

  - name: a loss that shows after a long outage opens a ticket for an hour
    interval: 1m
    input_series:
      - {series: 'driftgauge_lost_offsets_total{instance="a", model="fraud"}', values: 7x80 stale}
      - {series: 'driftgauge_lost_offsets_total{instance="b", model="fraud"}', values: _x200 507x80}
    alert_rule_test:
      - {eval_time: 70m, alertname: DriftgaugeOffsetsLost}
      - eval_time: 201m
        alertname: DriftgaugeOffsetsLost
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: Kafka removed messages before they were read"
              description: "500 offsets are lost, and their windows are short of them. Lengthen the topic's retention."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugeoffsetslost
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=105
      - {eval_time: 265m, alertname: DriftgaugeOffsetsLost}

  - name: timestamps that close no bucket page
    interval: 1m
    input_series:
      - {series: 'driftgauge_stalled{instance="a", model="fraud"}', values: 0x4 1x9 0x5}
      - {series: 'driftgauge_stalled{instance="b", model="fraud"}', values: 0x4 1x9 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: DriftgaugeEventTimeStalled}
      - eval_time: 10m
        alertname: DriftgaugeEventTimeStalled
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red}
            exp_annotations:
              summary: "fraud: the events' timestamps do not advance"
              description: "Events are counted, but no bucket closes, so drift is not being judged. See their times with: driftgauge peek --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugeeventtimestalled
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 18m, alertname: DriftgaugeEventTimeStalled}

  - name: a clock that stays off, either way, opens a ticket
    interval: 1m
    input_series:
      - {series: 'driftgauge_clock_skew_seconds{instance="a", model="fraud"}', values: 0 10800x1 0x1 -10800x9 0x5}
      - {series: 'driftgauge_clock_skew_seconds{instance="b", model="fraud"}', values: 0 10800x1 0x1 -10800x9 0x5}
    alert_rule_test:
      - {eval_time: 8m, alertname: DriftgaugeClockSkew}
      - eval_time: 12m
        alertname: DriftgaugeClockSkew
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: a producer's clock is off"
              description: "Some timestamps are 3h 0m 0s from the rest, so those events are judged late or not by CUSUM. For their partitions: driftgauge status --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugeclockskew
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 18m, alertname: DriftgaugeClockSkew}

  - name: a rollout that does not finish opens a ticket
    interval: 1m
    input_series:
      - {series: 'driftgauge_replicas_disagreeing{instance="a", model="fraud"}', values: 1x9 0x1 1x39 0x5}
    alert_rule_test:
      - {eval_time: 35m, alertname: DriftgaugeReplicasDisagree}
      - eval_time: 45m
        alertname: DriftgaugeReplicasDisagree
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: replicas disagree"
              description: "A rollout has not finished, or a copy with another store is in the consumer group. See which replica, and why: driftgauge status --model fraud"
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugereplicasdisagree
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 56m, alertname: DriftgaugeReplicasDisagree}

  - name: three days without a verdict open a ticket
    interval: 4m
    input_series:
      - {series: 'driftgauge_light{instance="a", model="fraud", aspect="inputs"}', values: 1x1095 0x10}
    alert_rule_test:
      - {eval_time: 71h, alertname: DriftgaugeNoVerdict}
      - eval_time: 72h30m
        alertname: DriftgaugeNoVerdict
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: too little data to judge drift"
              description: "For three days no window has held enough events for a verdict, so drift would go unseen."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugenoverdict
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 73h30m, alertname: DriftgaugeNoVerdict}

  - name: a lasting share of late events opens a ticket
    interval: 1m
    input_series:
      - {series: 'driftgauge_events_total{instance="a", model="fraud"}', values: 0+1000x120}
      - {series: 'driftgauge_events_total{instance="b", model="fraud"}', values: 0+1000x120}
      - {series: 'driftgauge_late_total{instance="a", model="fraud"}', values: 0+250x60 15000x60}
      - {series: 'driftgauge_late_total{instance="b", model="fraud"}', values: 0+250x60 15000x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: DriftgaugeLateEvents}
      - eval_time: 45m
        alertname: DriftgaugeLateEvents
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: yellow}
            exp_annotations:
              summary: "fraud: many events arrive late"
              description: "25% of the last half hour's events came after their bucket had closed, so CUSUM did not see them. Check the producers' clocks, or raise lateness."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugelateevents
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 100m, alertname: DriftgaugeLateEvents}
