"""The driftgauge command. Modules here import lazily, so that --help is quick."""
