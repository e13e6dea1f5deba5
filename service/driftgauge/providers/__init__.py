"""Providers, each of which makes one attempt at a call. `models` adds retries and limits."""
