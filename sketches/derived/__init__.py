"""Derived features: worked out from an event's columns, and then binned and counted like any other."""
