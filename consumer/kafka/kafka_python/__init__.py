"""kafka-python, the default client."""
