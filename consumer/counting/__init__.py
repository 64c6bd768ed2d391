"""Adds rows to the stored counters, exactly once."""
