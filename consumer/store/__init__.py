"""Where state is kept: records that change together or not at all."""
