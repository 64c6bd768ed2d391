"""confluent-kafka, the faster client."""
