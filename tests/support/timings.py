"""Removal of timings, the only values that differ between two runs of one request."""

TIMING_KEYS = ("seconds", "seconds_p95", "first_token_seconds")


def strip_timings(value, extra_keys=()):
    """Return the JSON `value` without `TIMING_KEYS` and `extra_keys`, at any depth."""
    if isinstance(value, dict):
        return {
            k: strip_timings(child, extra_keys)
            for k, child in value.items()
            if k not in (*TIMING_KEYS, *extra_keys)
        }
    return (
        [strip_timings(child, extra_keys) for child in value] if isinstance(value, list) else value
    )
