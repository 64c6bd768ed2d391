"""Generates the dashboards. For development only: the package ships the JSON."""
