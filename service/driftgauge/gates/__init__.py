"""Gates: rules that compare a run with fixed limits or with a baseline report."""
