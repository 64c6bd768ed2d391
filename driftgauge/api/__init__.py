"""What `import driftgauge` offers: the commands' own work, called with tables and keywords."""
