"""From topics and files to columns."""
