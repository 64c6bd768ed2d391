"""What Prometheus, Alertmanager and Grafana need in order to watch these settings' models."""
