"""Kafka clients behind one small interface."""
