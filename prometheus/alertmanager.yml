# Written by driftgauge provision. Change the settings, not this file.
route:
  receiver: tickets
  group_by:
  - model
  routes:
  - matchers:
    - severity="red"
    receiver: pager
    group_wait: 5s
    group_interval: 1m
    repeat_interval: 4h
    routes:
    - matchers:
      - alertname=~"DriftgaugeServiceDown|DriftgaugeDependencyDown|DriftgaugeEvaluationStale"
      group_by:
      - alertname
      - dependency
      - owner
  - matchers:
    - severity="yellow"
    receiver: tickets
    group_wait: 30s
    group_interval: 5m
    repeat_interval: 24h
inhibit_rules:
- source_matchers:
  - alertname="DriftgaugeDriftRed"
  target_matchers:
  - alertname="DriftgaugeDriftYellow"
  - feature!="(model)"
  equal:
  - model
  - feature
- source_matchers:
  - alertname="DriftgaugeDriftRed"
  target_matchers:
  - alertname="DriftgaugeDriftYellow"
  - feature="(model)"
  equal:
  - model
  - feature
  - detector
- source_matchers:
  - alertname="DriftgaugeDependencyDown"
  target_matchers:
  - alertname="DriftgaugeEvaluationStale"
  equal:
  - model
- source_matchers:
  - alertname="DriftgaugeDependencyDown"
  - dependency!="reference"
  target_matchers:
  - alertname="DriftgaugeNoTraffic"
  equal:
  - model
receivers:
- name: pager
  webhook_configs:
  - url: http://pager:8080/page
    send_resolved: true
- name: tickets
  webhook_configs:
  - url: http://pager:8080/ticket
    send_resolved: true
