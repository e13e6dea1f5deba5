"""A stub of the service that returns scripted replies, for testing the client."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HEADER = {"kind": "cases", "format": 1, "seed": 0, "signature": "s", "subject": {"signature": "m"}}


def build_item(id, score=1):
    return {"id": id, "unit": id, "scores": {"exact": score}, "unscored": {}}


def build_report(*ids, calls=0, **fields):
    return {
        **HEADER,
        "status": "complete",
        "metrics": {"exact": {"value": 1, "low": 0.1, "high": 1, "n": len(ids), "unscored": 0}},
        "breakdowns": {},
        "counts": {"planned": len(ids), "scored": len(ids), "unscored": {}},
        "usage": {"calls": calls, "cost_usd": calls / 4, "seconds": 1},
        "notes": [],
        "items": [build_item(id) for id in ids],
        **fields,
    }


def build_stream_reply(*events, tail=b""):
    lines = b"".join(json.dumps(event).encode() + b"\n" for event in events)
    return 200, {"Content-Type": "application/x-ndjson"}, lines + tail


def build_json_reply(body, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(body).encode()


def build_problem_reply(status, detail="No.", headers=None, **fields):
    body = json.dumps({"status": status, "detail": detail, **fields}).encode()
    return status, {"Content-Type": "application/problem+json", **(headers or {})}, body


def build_html_reply(status):
    return status, {"Content-Type": "text/html"}, b"<html>nginx</html>"


class ScriptedService:
    """Answers each request with the next of `steps`, and repeats the last one.

    A step is (status, headers, body), None to close the connection, or a function from the request
    to either.
    """

    def __init__(self, *steps):
        self.steps, self.requests = list(steps), []
        script = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")
                request = SimpleNamespace(
                    method=self.command, path=self.path, headers=self.headers, body=body
                )
                script.requests.append(request)
                step = script.steps.pop(0) if len(script.steps) > 1 else script.steps[0]
                if step := step(request) if callable(step) else step:
                    self.send_response_only(step[0])
                    for name, value in step[1].items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(step[2])

            do_GET = do_POST = do_DELETE = handle_request

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
