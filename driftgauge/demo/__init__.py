"""The real pipeline on simulated card payments."""
