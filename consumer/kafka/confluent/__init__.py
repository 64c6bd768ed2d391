"""confluent-kafka, the other client."""
