"""A small agent that manages bookings at mountain huts by calling three tools.

POST {"message": ...} and get {"reply": ..., "steps": [{"call": ..., "result": ...}], "usage": ...}.
Rules replace the model that would choose the calls, so the example needs no key. policy.json is
read for each request, so an edit needs no restart.
"""

import argparse
import json
import re
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

POLICY_PATH = Path(__file__).with_name("policy.json")


def plan_tool_calls(message: str) -> Iterator[tuple[str, dict[str, object]]]:
    policy = json.loads(POLICY_PATH.read_text(encoding="utf-8"))
    if not (match := re.search(r"B\d+", message)):
        return
    booking = {"booking": match[0]}
    yield "find_booking", booking
    if "cancel" in message.lower():
        yield "cancel_booking", {**booking, "refund": policy["refund_on_cancelling"]}
    elif nights := re.search(r"(\d+) nights", message):
        yield "change_nights", {**booking, "nights": int(nights[1])}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        steps = [
            {"call": {"name": name, "arguments": arguments}, "result": "ok"}
            for name, arguments in plan_tool_calls(message)
        ]
        reply = "That is done." if steps else "Which booking do you mean?"
        usage = {"in": 200 * (1 + len(steps)), "out": 10 + 30 * len(steps)}
        usage["cost"] = (usage["in"] + 4 * usage["out"]) / 1e6
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"reply": reply, "steps": steps, "usage": usage}).encode())

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8766)
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
