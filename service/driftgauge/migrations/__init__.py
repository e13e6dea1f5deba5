"""Compatibility with reports that older releases saved.

Nothing here affects a run that has no baseline and no resumed report. Scorers and evaluations know
only their current version, and this package records how that relates to previous ones.
"""
