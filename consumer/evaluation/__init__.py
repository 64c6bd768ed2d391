"""Closes buckets, applies the policy to them, and reports the result."""
