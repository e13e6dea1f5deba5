"""Conversion of a promptfoo configuration, or its CSV of tests, to a suite."""
