"""What users write in driftgauge.yaml."""
