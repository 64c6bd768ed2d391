"""The records that a model keeps in the store."""
