"""Scorers, which score one case at a time: checks, similarity, classifiers and judges."""
