"""The pipeline, in the order that an event meets it: kafka, decode, counting, labels, alerts, outputs."""
