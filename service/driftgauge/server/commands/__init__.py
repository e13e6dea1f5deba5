"""The commands that the service adds to the driftgauge script."""
