"""A model calibrates itself, in *lessons* at fixed moments of event time."""
