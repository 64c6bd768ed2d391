"""Learns from a history how far traffic moves when nothing is wrong."""
