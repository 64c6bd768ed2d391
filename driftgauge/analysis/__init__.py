"""Drift in data that is at hand, with no service: compare, backtest, drill and Monitor."""
