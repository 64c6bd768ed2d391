rule_files: [../driftgauge.rules.yml]
evaluation_interval: 4m

tests:
  - name: however long an outage lasts, it pages and the incidents stay open; only a retired model's end
    interval: 4m
    input_series:
      # No replica answers for fraud. One answers for churn, but has never reached its store. legacy was removed.
      - {series: 'driftgauge_incident{model="fraud", incident="7c", severity="red"}', values: 1x2 stale}
      - {series: 'driftgauge_incident{model="churn", incident="7c", severity="red"}', values: 1x2 stale}
      - {series: 'driftgauge_incident{model="legacy", incident="7c", severity="red"}', values: 1x2 stale}
      - {series: 'driftgauge_model_info{model="fraud"}', values: 1x2 stale _x750 1x5}
      - {series: 'driftgauge_model_info{model="churn"}', values: 1x2 stale}
      - {series: 'driftgauge_model_info{model="legacy"}', values: 1x2 stale}
      - {series: 'driftgauge_fresh{model="fraud"}', values: 1x2 stale _x750 1x5}
      - {series: 'driftgauge_fresh{model="churn"}', values: 1x2 0x760}
      - {series: 'driftgauge_fresh{model="legacy"}', values: 1x2 stale}
    promql_expr_test:
      - expr: count by (model, alertname) (ALERTS{alertstate="firing"})
        eval_time: 50h
        exp_samples:
          - {labels: '{model="fraud", alertname="DriftgaugeServiceDown"}', value: 1}
          - {labels: '{model="fraud", alertname="DriftgaugeDriftRed"}', value: 1}
          - {labels: '{model="churn", alertname="DriftgaugeEvaluationStale"}', value: 1}
          - {labels: '{model="churn", alertname="DriftgaugeDriftRed"}', value: 1}
      - expr: ALERTS{model="fraud"}  # It is back, and its incident has ended meanwhile.
        eval_time: 50h32m
        exp_samples: []
