"""Delayed labels: the join, and the counters of performance that it fills."""
