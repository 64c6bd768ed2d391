"""What drives the pipeline: the long-lived service, and the replay of rows in memory."""
