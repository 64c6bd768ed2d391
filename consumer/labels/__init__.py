"""Delayed labels: the join, performance, and when a model needs a review."""
