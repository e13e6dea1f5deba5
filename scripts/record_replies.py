"""Record a default service's reply to each API example, for display at /docs.

    python -m scripts.record_replies && make openapi

This runs the built-in models, so it takes a few minutes.
"""

import json
from pathlib import Path

from driftgauge.server.api.openapi import SAMPLE_REPLIES_PATH
from driftgauge.server.api.routes import ROUTES
from tests.support.servers import Gunicorn

MAX_ENTRIES = 2
MAX_CHARACTERS = 400


def truncate_reply(value, name=""):
    """Return `value` with long lists and strings truncated, and `breakdowns` emptied."""
    if isinstance(value, dict):
        return {
            key: truncate_reply(child, key) for key, child in value.items() if name != "breakdowns"
        }
    if isinstance(value, list):
        return [truncate_reply(entry) for entry in value[:MAX_ENTRIES]]
    if isinstance(value, str) and len(value) > MAX_CHARACTERS:
        return f"{value[:MAX_CHARACTERS]}…"
    return value


def main():
    with Gunicorn({}) as server:
        replies = {"refusal": server.post("/v1/evaluations/trivia", json={"model": "locl"}).json()}
        for route in ROUTES:
            is_runnable = route.method == "GET" or route.example is not None
            if is_runnable and route.documented and route.group not in ("docs", "openapi.yaml"):
                reply = (
                    server.post(route.path, json=route.example)
                    if route.example is not None
                    else server.get(route.path)
                )
                is_json = reply.headers["Content-Type"] == "application/json"
                if reply.ok:
                    replies[route.path] = truncate_reply(reply.json() if is_json else reply.text)
                print(reply.status_code, route.path, flush=True)
    lines = (f"{json.dumps(path)}: {json.dumps(replies[path])}" for path in sorted(replies))
    Path(str(SAMPLE_REPLIES_PATH)).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
