"""The HTTP client: transport, retries, resumption, Python scorers and observations."""
