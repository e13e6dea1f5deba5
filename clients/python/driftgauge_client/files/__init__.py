"""Readers for suites and data files, and storage for results."""
