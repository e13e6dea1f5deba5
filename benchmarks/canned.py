"""A model server with fixed replies, for driftgauge and its peers: canned.py PORT DELAY"""

import asyncio
import json
import re
import sys

CLAIMS = ["The bridge was repaired.", "The repair was quick.", "It was done before winter."]


def build_http_response(content, logprobs=None):
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": logprobs}
    usage = {"prompt_tokens": 60, "completion_tokens": 2, "total_tokens": 62}
    reply = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "usage": usage}
    body = json.dumps({**reply, "choices": [choice]}).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def build_rating_response():
    tokens = ['{"', "score", '":', "4", ',"', "reason", '":"', "It", " reads", " well", '."}']
    alternatives = [
        {"token": str(n), "logprob": -0.5 - abs(n - 4), "bytes": None} for n in range(1, 6)
    ]
    content = [
        {"token": t, "logprob": -0.5, "bytes": None, "top_logprobs": alternatives} for t in tokens
    ]
    return build_http_response("".join(tokens), {"content": content})


def build_json_response(**fields):
    return build_http_response(json.dumps(fields))


# Keyed by a substring that identifies the type of request.
REPLIES = {
    b"top_logprobs": build_rating_response(),
    b'"verdicts"': build_json_response(verdicts=[{"reason": "Stated.", "verdict": "yes"}] * 3),
    b"NLIStatementOutput": build_json_response(
        statements=[{"statement": claim, "reason": "Stated.", "verdict": 1} for claim in CLAIMS]
    ),
    b"StatementGeneratorOutput": build_json_response(statements=CLAIMS),
    b"output_A": build_json_response(reason="It is clearer.", winner="A"),
    b"Give your reason first": build_json_response(reason="It does.", verdict="yes"),
    b'"claims"': build_json_response(claims=CLAIMS),
    b"": build_http_response("B"),
}
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class CannedProtocol(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) >= int(LENGTH.search(head)[1]):
            self.received = b""
            answer = next(answer for word, answer in REPLIES.items() if word in body)
            if DELAY:
                asyncio.get_running_loop().call_later(DELAY, self.transport.write, answer)
            else:
                self.transport.write(answer)


async def run_server():
    server = await asyncio.get_running_loop().create_server(
        CannedProtocol, "127.0.0.1", PORT, backlog=4096
    )
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    PORT, DELAY = int(sys.argv[1]), float(sys.argv[2])
    asyncio.run(run_server())
