"""What users write in driftgauge.yaml, and each model's spec: its settings with its reference."""
