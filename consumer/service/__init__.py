"""The long-lived process: sources, the pipeline and HTTP in one loop."""
