"""A model's state, read from the store."""
