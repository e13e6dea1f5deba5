"""Perturbations for robustness tests: small edits to a text, its template or its contexts."""
