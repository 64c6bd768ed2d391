rule_files: [../driftgauge.rules.yml]
evaluation_interval: 1m

tests:
  - name: two replicas make one page, which carries its triage and ends with the incident
    interval: 1m
    input_series:
      - series: driftgauge_incident{instance="a", model="fraud", incident="a1b2c3d4", severity="red", owner="risk", expected="false"}
        values: _x2 1x4 stale
      - series: driftgauge_incident{instance="b", model="fraud", incident="a1b2c3d4", severity="red", owner="risk", expected="false"}
        values: _x2 1x4 stale
      - series: driftgauge_incident_info{instance="a", model="fraud", incident="a1b2c3d4", severity="red", owner="risk", expected="false", feature="amount", segment="country=DE", detector="psi", summary="amount is 100 times higher.", effect="The flag rate doubled.", cause="defect", onset="2026-03-01T11:42:00Z", onset_text="1 Mar 2026 12:42 CET", fired_at_text="1 Mar 2026 13:00 CET", window="1h", chart_window="1h", versions="v1, v2", reference_id="0f0f"}
        values: _x2 1x4 stale
      - series: driftgauge_incident_info{instance="b", model="fraud", incident="a1b2c3d4", severity="red", owner="risk", expected="false", feature="amount", segment="country=DE", detector="psi", summary="amount is 100 times higher.", effect="The flag rate doubled.", cause="defect", onset="2026-03-01T11:42:00Z", onset_text="1 Mar 2026 12:42 CET", fired_at_text="1 Mar 2026 13:00 CET", window="1h", chart_window="1h", versions="v1, v2", reference_id="0f0f"}
        values: _x2 1x4 stale
      - {series: 'driftgauge_incident_cost{instance="a", model="fraud", incident="a1b2c3d4", unit="EUR", figure="estimated_excess"}', values: _x2 7400x4}
      - {series: 'driftgauge_incident_cost{instance="a", model="fraud", incident="a1b2c3d4", unit="EUR", figure="excess"}', values: _x2 1250.2x4}
      - {series: 'driftgauge_incident_cost{instance="a", model="fraud", incident="other", unit="EUR", figure="excess"}', values: 9999x6}
      - series: driftgauge_model_info{instance="a", model="fraud", owner="risk", red_within="1h", red_action="Fall back.", rollback_target="v1"}
        values: 1x10
      - series: driftgauge_model_info{instance="b", model="fraud", owner="risk", red_within="1h", red_action="Fall back.", rollback_target="v1"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 1m, alertname: DriftgaugeDriftRed}
      - eval_time: 2m
        alertname: DriftgaugeDriftRed
        exp_alerts:
          - exp_labels: {model: fraud, incident: a1b2c3d4, severity: red, owner: risk}
            exp_annotations:
              id: a1b2c3d4
              onset: "2026-03-01T11:42:00Z"
              feature: amount
              segment: country=DE
              summary: "fraud: amount is 100 times higher. The flag rate doubled."
              description: |-
                amount is 100 times higher.
                The flag rate doubled.
                Points to: defect
                Onset: 1 Mar 2026 12:42 CET; red at 1 Mar 2026 13:00 CET (event time)
                Feature: amount; segment: country=DE; detector: psi; window: 1h
                Model versions seen: v1, v2
                Reference: 0f0f
                Rollback target: v1
                Owner: risk, to respond within 1h
                Agreed action: Fall back.
                See the events: driftgauge inspect a1b2c3d4 --model fraud
                Record the verdict: driftgauge ack a1b2c3d4 --model fraud --verdict VERDICT --note TEXT
                Cost so far against the reference's rate, on the labels that have come: +1250 EUR
                Cost so far against the reference's rate, a guess without labels: about +7400 EUR
              page_url: http://localhost:9464/?model=fraud&incident=a1b2c3d4
              runbook_url: http://localhost:9464/runbook#driftgaugedriftred
              dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model=fraud&var-feature=amount&var-segment=country%3DDE&var-window=1h&viewPanel=101
      - {eval_time: 7m, alertname: DriftgaugeDriftRed}

  - name: a ticket waits, and one that was sent lasts as long as the page that it turns into
    interval: 1m
    input_series:
      - {series: 'driftgauge_incident{model="fraud", incident="quick", severity="yellow"}', values: 1x8 stale}
      - {series: 'driftgauge_incident{model="fraud", incident="quick", severity="red"}', values: _x9 1x20 stale}
      - {series: 'driftgauge_incident{model="fraud", incident="slow", severity="yellow"}', values: 1x19 stale}
      - {series: 'driftgauge_incident{model="fraud", incident="slow", severity="red"}', values: _x20 1x9 stale}
      - {series: 'driftgauge_incident{model="fraud", incident="sale", severity="yellow", expected="true"}', values: 1x29 stale}
      - {series: 'driftgauge_model_info{model="fraud"}', values: 1x40}
    promql_expr_test:
      - expr: count by (incident, severity) (count_over_time(ALERTS{incident!="", alertstate="firing"}[1h]))
        eval_time: 8m
        exp_samples: []
      - expr: max by (incident, severity) (count_over_time(ALERTS{incident!="", alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples:  # In minutes, until the 30th.
          - {labels: '{incident="quick", severity="red"}', value: 21}
          - {labels: '{incident="slow", severity="yellow"}', value: 20}
          - {labels: '{incident="slow", severity="red"}', value: 10}

  - name: a replica that is cut off from the store neither holds an incident nor turns it yellow again
    interval: 1m
    input_series:
      - {series: 'driftgauge_incident{instance="a", model="fraud", incident="77", severity="yellow"}', values: 1x30}
      - {series: 'driftgauge_dependency_up{instance="a", model="fraud", dependency="store"}', values: 1x4 0x25}
      - {series: 'driftgauge_incident{instance="b", model="fraud", incident="77", severity="red"}', values: _x3 1x4 stale}
      - {series: 'driftgauge_model_info{instance="a", model="fraud"}', values: 1x30}
      - {series: 'driftgauge_model_info{instance="b", model="fraud"}', values: 1x30}
    promql_expr_test:
      - expr: max by (severity) (count_over_time(ALERTS{incident="77", alertstate="firing"}[1h]))
        eval_time: 30m
        exp_samples: [{labels: '{severity="red"}', value: 5}]

  - name: a ticket outlasts an outage of the service, and new text does not make it fire anew
    interval: 1m
    input_series:
      - series: driftgauge_incident_info{model="fraud", incident="77", severity="yellow", owner="risk", summary="Old."}
        values: 1x4 stale
      - series: driftgauge_incident_info{model="fraud", incident="77", severity="yellow", owner="risk", summary="New."}
        values: _x60 1x4 stale
      - series: driftgauge_model_info{model="fraud", yellow_action="Look."}
        values: 1x4 stale
      - series: driftgauge_model_info{model="fraud", yellow_action="Look harder."}
        values: _x60 1x10
    promql_expr_test:
      - expr: count by (summary, yellow_action) (driftgauge:incident)
        eval_time: 50m
        exp_samples: [{labels: '{summary="Old.", yellow_action="Look."}', value: 1}]
      - expr: count by (summary, yellow_action) (driftgauge:incident)
        eval_time: 62m
        exp_samples: [{labels: '{summary="New.", yellow_action="Look harder."}', value: 1}]
      - expr: max(ALERTS_FOR_STATE{alertname="DriftgaugeDriftYellow"})  # Since when it has been active.
        eval_time: 62m
        exp_samples: [{labels: "{}", value: 0}]
    alert_rule_test:
      - {eval_time: 66m, alertname: DriftgaugeDriftYellow}

  - name: an incident that ends while its ticket waits is still sent, and one on labels leads to their panel
    interval: 1m
    input_series:
      - series: driftgauge_incident_info{model="fraud", incident="5e", severity="yellow", owner="risk", feature="(model)", segment="all", detector="performance", window="7d", chart_window="7d", chart_measure="auc", summary="AUC fell.", cause="degradation", onset="2026-03-01T00:00:00Z", onset_text="1 Mar 2026 00:00 UTC", fired_at_text="2 Mar 2026 00:00 UTC", resolved_at_text="3 Mar 2026 00:00 UTC", reference_id="0f0f"}
        values: 1x4 stale
      - series: driftgauge_model_info{model="fraud", owner="risk", yellow_within="1d", yellow_action="Look."}
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: DriftgaugeDriftYellow}
      - eval_time: 12m
        alertname: DriftgaugeDriftYellow
        exp_alerts:
          - exp_labels: {model: fraud, incident: 5e, severity: yellow, owner: risk}
            exp_annotations:
              id: "5e"
              onset: "2026-03-01T00:00:00Z"
              feature: (model)
              segment: all
              summary: "fraud: AUC fell."
              description: |-
                AUC fell.
                Points to: degradation
                Onset: 1 Mar 2026 00:00 UTC; yellow at 2 Mar 2026 00:00 UTC; ended at 3 Mar 2026 00:00 UTC (event time)
                Feature: (model); segment: all; detector: performance; window: 7d
                Reference: 0f0f
                Owner: risk, to respond within 1d
                Agreed action: Look.
                See the events: driftgauge inspect 5e --model fraud
                Record the verdict: driftgauge ack 5e --model fraud --verdict VERDICT --note TEXT
              page_url: http://localhost:9464/?model=fraud&incident=5e
              runbook_url: http://localhost:9464/runbook#driftgaugedriftyellow
              dashboard_url: http://localhost:3000/d/driftgauge-diagnosis?var-model=fraud&var-segment=all&var-period=7d&var-measure=auc&viewPanel=103
      - {eval_time: 16m, alertname: DriftgaugeDriftYellow}
