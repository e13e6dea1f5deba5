"""A small support bot that streams its answers and stores each session's messages.

POST {"message": ..., "session": ...} and get server-sent events, each with one `token`. Rules
replace the model, so the example needs no key. settings.json is read for each request, so an edit
needs no restart.
"""

import argparse
import json
import re
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SETTINGS_PATH = Path(__file__).with_name("settings.json")
MESSAGES_BY_SESSION: defaultdict[str, list[str]] = defaultdict(list)


def answer_message(session: str, message: str) -> str:
    MESSAGES_BY_SESSION[session].append(message)
    turn_count = json.loads(SETTINGS_PATH.read_text(encoding="utf-8"))["turns_remembered"]
    orders = re.findall(r"\d{4}", " ".join(MESSAGES_BY_SESSION[session][-turn_count:]))
    if "where" not in message.lower():
        return "Thank you. How can I help?"
    return f"Order {orders[-1]} is on its way." if orders else "Which order do you mean?"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for token in re.findall(r"\S+ ?", answer_message(request["session"], request["message"])):
            self.wfile.write(f"data: {json.dumps({'token': token})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8767)
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
