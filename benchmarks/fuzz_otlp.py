"""Fuzz the OTLP routes with mutated real exports: python -m benchmarks.fuzz_otlp [COUNT]"""

import json
import logging
import os
import random
import sys
from collections import Counter
from logging.handlers import BufferingHandler
from pathlib import Path

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.servers import App

KINDS = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}
EDGE_VALUES = [
    None,
    True,
    -1,
    1e308,
    2**64,
    "",
    "[",
    "tool",
    "text",
    "9" * 5000,
    "\0",
    [],
    {},
    [[]],
    [{}],
]
EDGE_ANY_VALUES = [
    {"intValue": "1"},
    {"doubleValue": "NaN"},
    {"bytesValue": "AA=="},
    {"arrayValue": {}},
]


def mutate_node(node, rng, rate):
    """Return `node` with random mutations at any depth, including inside JSON strings."""
    if rng.random() < rate:
        return rng.choice(EDGE_VALUES)
    if isinstance(node, list):
        return [mutate_node(child, rng, rate) for child in node if rng.random() > rate]
    if isinstance(node, dict):
        if "stringValue" in node and rng.random() < 0.05:
            return rng.choice(EDGE_ANY_VALUES)
        return {k: mutate_node(v, rng, rate) for k, v in node.items() if rng.random() > rate}
    if isinstance(node, str) and node.startswith(('[{"', '{"')):
        return json.dumps(mutate_node(json.loads(node), rng, 0.1))
    return node


def load_exports(directory):
    """Yield each file's signal, bytes, parsed content, and whether it is JSON."""
    for file in sorted(directory.iterdir()):
        signal, body = file.name.split(".")[1], file.read_bytes()
        in_json = file.suffix == ".json"
        tree = json.loads(body) if in_json else MessageToDict(KINDS[signal].FromString(body))
        yield signal, body, tree, in_json


def post_mutated_exports(app, directory, count, rng):
    """Post `count` mutated exports, and return the reply counts by status code."""
    corpus, statuses = [*load_exports(directory)], Counter()
    for _ in range(count):
        signal, body, tree, in_json = rng.choice(corpus)
        if rng.random() < 0.3:
            body = bytearray(body)
            for _ in range(rng.randint(1, 8)):
                body[rng.randrange(len(body))] = rng.randrange(rng.choice([128, 256]))
        else:
            tree = mutate_node(tree, rng, rng.choice([0, 0.002, 0.02]))
            body = json.dumps(tree).encode()
            try:
                if not in_json:
                    body = ParseDict(tree, KINDS[signal]()).SerializeToString()
            except ParseError, TypeError:
                in_json = True
        content_type = "application/json" if in_json else "application/x-protobuf"
        reply = app.post(f"/v1/{signal}", data=bytes(body), headers={"Content-Type": content_type})
        statuses[reply.status_code] += 1
    return statuses


if __name__ == "__main__":
    directory = Path(os.environ["DRIFTGAUGE_TEST_DATA"], "otel")
    # A span that was seen before is scored but not counted, so a scorer's fault shows only here.
    errors = BufferingHandler(sys.maxsize)
    errors.setLevel(logging.ERROR)
    logging.getLogger("driftgauge").addHandler(errors)
    with App({}) as app:
        statuses = post_mutated_exports(app, directory, int([*sys.argv, 5000][1]), random.Random(1))
    print("Replies by status:", dict(statuses))
    assert statuses.keys() <= {200, 400} and not errors.buffer
