"""The model catalog and the call policy: retries, rate limits, budgets and secret masking."""
