"""The driftgauge service and its command."""
