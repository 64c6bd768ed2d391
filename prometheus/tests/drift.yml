rule_files: [../driftgauge.rules.yml]
evaluation_interval: 1m

tests:
  - name: two replicas make one page, which carries its triage and ends with the alert
    interval: 1m
    input_series:
      - series: driftgauge_alert{instance="a", model="fraud", feature="amount", segment="country=DE", detector="psi", severity="red", owner="risk"}
        values: _x2 1x4 stale
      - series: driftgauge_alert{instance="b", model="fraud", feature="amount", segment="country=DE", detector="psi", severity="red", owner="risk"}
        values: _x2 1x4 stale
      - series: driftgauge_alert_info{instance="a", model="fraud", feature="amount", segment="country=DE", detector="psi", severity="red", owner="risk", id="a1b2c3d4", summary="amount is 100 times higher.", cause="defect", onset="2026-03-01T11:42:00Z", fired_at="2026-03-01T12:00:00Z", window="1h", versions="v1, v2", reference_id="0f0f"}
        values: _x2 1x4 stale
      - series: driftgauge_alert_info{instance="b", model="fraud", feature="amount", segment="country=DE", detector="psi", severity="red", owner="risk", id="a1b2c3d4", summary="amount is 100 times higher.", cause="defect", onset="2026-03-01T11:42:00Z", fired_at="2026-03-01T12:00:00Z", window="1h", versions="v1, v2", reference_id="0f0f"}
        values: _x2 1x4 stale
      - series: driftgauge_model_info{instance="a", model="fraud", owner="risk", red_within="1h", red_action="Fall back.", rollback_target="v1"}
        values: 1x10
      - series: driftgauge_model_info{instance="b", model="fraud", owner="risk", red_within="1h", red_action="Fall back.", rollback_target="v1"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 1m, alertname: DriftgaugeDriftRed}
      - {eval_time: 2m, alertname: DriftgaugeDriftYellow}
      - eval_time: 2m
        alertname: DriftgaugeDriftRed
        exp_alerts:
          - exp_labels: {model: fraud, feature: amount, segment: country=DE, detector: psi, severity: red, owner: risk}
            exp_annotations:
              id: a1b2c3d4
              onset: "2026-03-01T11:42:00Z"
              summary: "fraud: amount is 100 times higher."
              description: |-
                amount is 100 times higher.
                Points to: defect
                Onset: 2026-03-01T11:42:00Z; fired at 2026-03-01T12:00:00Z (event time)
                Feature: amount; segment: country=DE; detector: psi; window: 1h
                Model versions seen: v1, v2
                Reference: 0f0f
                Rollback target: v1
                Owner: risk, to respond within 1h
                Agreed action: Fall back.
                See the events: driftgauge inspect a1b2c3d4 --model fraud
                Record the verdict: driftgauge ack a1b2c3d4 --model fraud --verdict VERDICT --note TEXT
              page_url: http://localhost:9464/?model=fraud#alert-a1b2c3d4
              runbook_url: http://localhost:9464/runbook#driftgaugedriftred
              dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model=fraud&var-feature=amount&var-segment=country%3DDE&viewPanel=101
      - {eval_time: 7m, alertname: DriftgaugeDriftRed}

  - name: a ticket outlasts an outage of the service, and new text does not make it fire anew
    interval: 1m
    input_series:
      - series: driftgauge_alert{model="fraud", feature="age", segment="all", detector="cusum", severity="yellow", owner="risk"}
        values: 1x4 stale _x54 1x4 stale
      - series: driftgauge_alert_info{model="fraud", feature="age", segment="all", detector="cusum", severity="yellow", owner="risk", id="77"}
        values: 1x4 stale _x54 1x4 stale
      - series: driftgauge_model_info{model="fraud", yellow_action="Look."}
        values: 1x4 stale
      - series: driftgauge_model_info{model="fraud", yellow_action="Look harder."}
        values: _x60 1x10
    promql_expr_test:
      - expr: count by (id, yellow_action) (driftgauge:alert)
        eval_time: 50m
        exp_samples: [{labels: '{id="77", yellow_action="Look."}', value: 1}]
      - expr: count by (id, yellow_action) (driftgauge:alert)
        eval_time: 62m
        exp_samples: [{labels: '{id="77", yellow_action="Look harder."}', value: 1}]
      - expr: max(ALERTS_FOR_STATE{alertname="DriftgaugeDriftYellow"})  # Since when it has been active.
        eval_time: 62m
        exp_samples: [{labels: "{}", value: 0}]
    alert_rule_test:
      - {eval_time: 66m, alertname: DriftgaugeDriftYellow}

  - name: labels that have stopped open a ticket, which leads to the performance panel
    interval: 1m
    input_series:
      - series: driftgauge_alert{model="fraud", feature="(model)", segment="all", detector="missing_labels", severity="yellow", owner="risk"}
        values: 1x4 stale
      - series: driftgauge_alert_info{model="fraud", feature="(model)", segment="all", detector="missing_labels", severity="yellow", owner="risk", id="5e", summary="No label has joined.", cause="labels", onset="2026-03-01T00:00:00Z", fired_at="2026-03-02T00:00:00Z", reference_id="0f0f"}
        values: 1x4 stale
      - series: driftgauge_model_info{model="fraud", owner="risk", yellow_within="1d", yellow_action="Look."}
        values: 1x10
    alert_rule_test:
      - eval_time: 2m
        alertname: DriftgaugeDriftYellow
        exp_alerts:
          - exp_labels: {model: fraud, feature: (model), segment: all, detector: missing_labels, severity: yellow, owner: risk}
            exp_annotations:
              id: "5e"
              onset: "2026-03-01T00:00:00Z"
              summary: "fraud: No label has joined."
              description: |-
                No label has joined.
                Points to: labels
                Onset: 2026-03-01T00:00:00Z; fired at 2026-03-02T00:00:00Z (event time)
                Feature: (model); segment: all; detector: missing_labels
                Reference: 0f0f
                Owner: risk, to respond within 1d
                Agreed action: Look.
                See the events: driftgauge inspect 5e --model fraud
                Record the verdict: driftgauge ack 5e --model fraud --verdict VERDICT --note TEXT
              page_url: http://localhost:9464/?model=fraud#alert-5e
              runbook_url: http://localhost:9464/runbook#driftgaugedriftyellow
              dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model=fraud&var-segment=all&viewPanel=103
      - {eval_time: 7m, alertname: DriftgaugeDriftYellow}
