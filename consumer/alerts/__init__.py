"""The one place where evidence becomes an alert."""
