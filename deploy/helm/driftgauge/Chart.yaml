apiVersion: v2
name: driftgauge
description: Streaming drift detection for ML models, from Kafka to Prometheus
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
