"""The lexical part of groundedness: claim extraction and word-level comparison with contexts."""
