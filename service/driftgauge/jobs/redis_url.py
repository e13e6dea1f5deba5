"""Validation of the Redis URL. It may contain a password, so no message quotes it."""

from importlib.util import find_spec
from urllib.parse import urlsplit

from driftgauge.errors import InvalidRequest

REDIS_URL_VARIABLE = "DRIFTGAUGE_REDIS_URL"


def validate_redis_url(url: str) -> None:
    """Raise InvalidRequest if `url` is malformed or the `jobs` extra is not installed."""
    if not (find_spec("dramatiq") and find_spec("redis")):
        raise InvalidRequest(
            REDIS_URL_VARIABLE, "Redis requires the `jobs` extra: pip install '.[jobs]'."
        )
    if not _is_valid_url(url):
        expected_format = "redis://[user:password@]host[:port][/number], or rediss:// for TLS"
        raise InvalidRequest(
            REDIS_URL_VARIABLE, f"Must be {expected_format}. Percent-encode the password."
        )


def _is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = parts.hostname and parts.port != 0 and int(parts.path.strip("/") or 0) >= 0
    except ValueError:
        return False
    return bool(has_address) and parts.scheme in ("redis", "rediss")
