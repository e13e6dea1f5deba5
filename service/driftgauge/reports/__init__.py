"""Rendering of reports as HTML, Markdown, JUnit XML and CSV, with masking and ranking."""
