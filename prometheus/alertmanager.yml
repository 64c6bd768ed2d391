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
      - incident!=""
      group_by:
      - model
      - incident
      group_wait: 5s
      group_interval: 1m
      repeat_interval: 5d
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
    routes:
    - matchers:
      - incident!=""
      group_by:
      - model
      - incident
      group_wait: 5s
      group_interval: 1m
      repeat_interval: 5d
inhibit_rules:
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
