"""A reference's life: build, calibrate, promote, revert."""
