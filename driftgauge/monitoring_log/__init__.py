"""Reading the monitoring log, and writing verdicts and notes to it."""
