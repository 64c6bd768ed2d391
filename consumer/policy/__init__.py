"""The one place where drift becomes an alert."""
