"""From data files to columns."""
