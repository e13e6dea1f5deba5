"""Comparing two values of a monitor's label, from the scores that Prometheus holds."""
