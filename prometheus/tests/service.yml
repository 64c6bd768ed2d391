rule_files: [../driftgauge.rules.yml]
evaluation_interval: 1m

tests:
  - name: one replica is enough, and none pages
    interval: 1m
    input_series:
      - {series: 'driftgauge_fresh{instance="a", model="fraud"}', values: 1x4 stale}
      - {series: 'driftgauge_fresh{instance="b", model="fraud"}', values: 1x9 stale _x9 1x5}
    alert_rule_test:
      - {eval_time: 11m, alertname: DriftgaugeServiceDown}
      - eval_time: 13m
        alertname: DriftgaugeServiceDown
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red}
            exp_annotations:
              summary: "fraud: no replica of driftgauge answers"
              description: "Nothing watches this model. Check that driftgauge runs and that Prometheus can reach it. Events wait in Kafka meanwhile, and open incidents stay open."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugeservicedown
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 21m, alertname: DriftgaugeServiceDown}

  - name: a dependency that stays away pages once, by name
    interval: 1m
    input_series:
      - {series: 'driftgauge_dependency_up{instance="a", model="fraud", dependency="store"}', values: 1 0 1 1 0x5 1x3}
      - {series: 'driftgauge_dependency_up{instance="b", model="fraud", dependency="store"}', values: 1 0 1 1 0x5 1x3}
      - {series: 'driftgauge_dependency_up{instance="a", model="fraud", dependency="kafka"}', values: 1x14}
      - {series: 'driftgauge_dependency_up{instance="b", model="fraud", dependency="kafka"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftgaugeDependencyDown}
      - eval_time: 7m
        alertname: DriftgaugeDependencyDown
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red, dependency: store}
            exp_annotations:
              summary: "fraud: driftgauge cannot use store"
              description: "Replicas affected: 2. Each gives the reason at /readyz, and keeps trying."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugedependencydown
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 11m, alertname: DriftgaugeDependencyDown}

  - name: a missing reference pages for its model alone, under the owner in the settings
    interval: 1m
    input_series:
      - {series: 'driftgauge_dependency_up{model="fraud", dependency="reference"}', values: 0x5 1x3}
      - {series: 'driftgauge_dependency_up{model="churn", dependency="reference"}', values: 1x9}
      - {series: 'driftgauge_fresh{model="fraud"}', values: 0x5 1x3}
      - {series: 'driftgauge_fresh{model="churn"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: DriftgaugeServiceDown}
      - eval_time: 3m
        alertname: DriftgaugeDependencyDown
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red, dependency: reference}
            exp_annotations:
              summary: "fraud: driftgauge cannot use reference"
              description: "Replicas affected: 1. Each gives the reason at /readyz, and keeps trying."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugedependencydown
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 7m, alertname: DriftgaugeDependencyDown}

  - name: a service that answers but does not evaluate pages
    interval: 1m
    input_series:
      - {series: 'driftgauge_fresh{instance="a", model="fraud"}', values: 1x3 0x5 1x3}
      - {series: 'driftgauge_fresh{instance="b", model="fraud"}', values: 1x3 0x5 1x3}
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftgaugeEvaluationStale}
      - eval_time: 7m
        alertname: DriftgaugeEvaluationStale
        exp_alerts:
          - exp_labels: {model: fraud, owner: fraud-team, severity: red}
            exp_annotations:
              summary: "fraud: drift is not being evaluated"
              description: "driftgauge answers, but has not evaluated this model for minutes. Read /healthz and its log."
              page_url: http://localhost:9464/?model=fraud
              runbook_url: http://localhost:9464/runbook#driftgaugeevaluationstale
              dashboard_url: http://localhost:3000/d/driftgauge-forensics?var-model=fraud&viewPanel=107
      - {eval_time: 11m, alertname: DriftgaugeEvaluationStale}
