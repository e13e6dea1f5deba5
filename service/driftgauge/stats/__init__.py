"""Confidence intervals, significance tests and metric estimators, as pure functions."""
