"""Latency of every route on minimal, typical and tenfold input, through each interface.

    python -m benchmarks.routes [WORD ...]    # only the rows whose names hold one of the words

The chat model is canned and instant, so the times are our own. The embedder is the real one.
"""

import csv
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from benchmarks.harness import build_model_config, load_texts, run_canned_model
from driftgauge_client import Client, save_reports
from tests.support import otlp
from tests.support.prometheus import query_sum, run_prometheus
from tests.support.servers import Gunicorn, find_free_port, wait_until
from tests.support.trivia_questions import build_sum_questions

LIVE = [{"type": "length", "max": 2000}, {"type": "regex", "pattern": "the"}]
MONITORS = {"live": {"scorers": LIVE}, "canary": {"scorers": LIVE, "labels": ["version"]}}
POINT = {"distinct_words": 20, "repeats": 25, "rules": 10}
LABELS = ["refunds", "shipping", "billing"]
SOURCES = itertools.cycle(load_texts("imdb", "goodwiki"))
SERIAL = itertools.count()
MAX_GROWTH_FACTOR = 15  # ten times the input should take no more than about ten times as long


def generate_texts(count, length=600):
    """Return `count` unique texts, so that no cache affects the timing."""
    return [f"{next(SERIAL)}. {next(SOURCES)[:length]}" for _ in range(count)]


def build_text_records(count, *keys):
    return [dict(zip(keys, generate_texts(len(keys)), strict=True)) for _ in range(count)]


def build_agent_case(n):
    calls = [{"name": f"step_{step}", "arguments": {"order": n}} for step in range(5)]
    steps = [{"role": "assistant", "tool_calls": [call]} for call in calls]
    output = [*steps, {"role": "assistant", "content": generate_texts(1)[0]}]
    return {"input": f"Cancel order {n}.", "output": output, "expected_tools": calls}


def build_ticket_case(n):
    contexts = generate_texts(5, 200)
    return {
        "input": f"Ticket {n}",
        "label": LABELS[n % 3],
        "output": json.dumps({"team": LABELS[n * n % 3], "amount": n % 7}),
        "reference": {"team": LABELS[n % 3], "amount": n % 5},
        "contexts": contexts,
        "reference_contexts": contexts[n % 5 :][:2],
    }


def list_routes(client, prometheus_url):
    """Return each route's typical size, the unit of that size, and a request builder.

    Text after a comma in a key only distinguishes rows of the same route.
    """

    def build_trivia_request(n):
        return {"model": "m", "questions": build_sum_questions(n)}

    def build_report(n):
        return client.evaluate("trivia", build_trivia_request(n))

    def build_iec_records(n):
        tasks = client.post("/v1/iec/tasks", {"points": [POINT], "samples": n})["tasks"]
        return {"records": [{**task, "answer": task["expected"]} for task in tasks]}

    def make_cases_builder(make, *scorers):
        return lambda n: {"cases": [*map(make, range(n))], "scorers": scorers}

    def build_reports_request(n):
        return {"reports": {"quiz": build_report(n)}}

    def build_canary_request(n):
        versions = {side: f"{side}-{next(SERIAL)}" for side in ("baseline", "candidate")}
        for version in versions.values():
            body = {"monitor": "canary", "labels": {"version": version}}
            for start in range(0, n, 500):
                batch = build_text_records(min(500, n - start), "output")
                client.post("/v1/observations", {**body, "observations": batch})
        counted = f'driftgauge_monitor_score_ratio_count{{version="{version}", scorer="regex"}}'
        wait_until(lambda: query_sum(prometheus_url, counted) == n)
        gate = [{"metric": "regex", "max_regression": 0.03}]
        return {"monitor": "canary", "label": "version", **versions, "gate": gate}

    signals = [{"type": t} for t in ("refusal", "pii", "repetition", "truncated", "language")]
    checks = [{"type": name} for name in ("exact", "ioo", "bleu", "rouge")]
    return {
        "perturb": (100, "texts", lambda n: {"texts": generate_texts(n)}),
        "similarity": (
            50,
            "pairs",
            lambda n: {"pairs": build_text_records(n, "reference", "candidate")},
        ),
        "iec/tasks": (100, "tasks", lambda n: {"points": [POINT], "samples": n}),
        "iec/score": (100, "records", build_iec_records),
        "agreement": (
            1000,
            "ratings",
            lambda n: {
                "ratings": [
                    {"judge": i % 5, "human": i % 7, "group": str(i // 6)} for i in range(n)
                ]
            },
        ),
        "drift": (
            1000,
            "numbers",
            lambda n: {
                "reference": [i % 97 / 97 for i in range(n)],
                "current": [i % 89 / 89 for i in range(n)],
            },
        ),
        "observations": (
            100,
            "cases",
            lambda n: {"monitor": "live", "observations": build_text_records(n, "output")},
        ),
        "compare": (
            1000,
            "items",
            lambda n: {
                "baseline": (r := build_report(n)),
                "candidate": r,
                "gate": [{"metric": "accuracy", "max_regression": 0.03}],
            },
        ),
        "reports/html": (1000, "items", build_reports_request),
        "reports/markdown": (1000, "items", build_reports_request),
        "reports/junit": (1000, "items", build_reports_request),
        "reports/csv": (1000, "items", build_reports_request),
        "reports/rankings": (
            1000,
            "items",
            lambda n: {"reports": dict.fromkeys("abc", build_report(n))},
        ),
        "traces": (
            100,
            "spans",
            lambda n: otlp.serialize_export(
                otlp.build_chat_span(*generate_texts(2)) for _ in range(n)
            ),
        ),
        **({"canary": (200, "scores a side", build_canary_request)} if prometheus_url else {}),
        "import": (
            500,
            "tests",
            lambda n: [(text, "icontains: the") for text in generate_texts(n)],
        ),
        "evaluations/trivia": (500, "questions", build_trivia_request),
        "evaluations/iec": (
            100,
            "requests",
            lambda n: {"model": "m", "points": [POINT], "samples": n},
        ),
        "evaluations/iec-capacity": (
            200,
            "calls",
            lambda n: {"model": "m", "calls": max(12, n), "max_rules": 100},
        ),
        "evaluations/cases": (
            200,
            "cases",
            lambda n: {"cases": build_text_records(n, "output", "reference"), "scorers": checks},
        ),
        "evaluations/cases, tool calls": (
            200,
            "cases",
            make_cases_builder(build_agent_case, {"type": "tool_calls"}),
        ),
        "evaluations/cases, everyday scorers": (
            200,
            "cases",
            make_cases_builder(
                build_ticket_case,
                {"type": "classification", "labels": LABELS, "extract": {"path": "team"}},
                {"type": "json_match"},
                {"type": "retrieval"},
            ),
        ),
        "evaluations/cases, number": (
            200,
            "cases",
            make_cases_builder(
                lambda n: {"output": f"{generate_texts(1)[0]} So {n}.", "reference": n},
                {"type": "number"},
            ),
        ),
        "evaluations/cases, signals": (
            200,
            "cases",
            make_cases_builder(lambda n: build_text_records(1, "input", "output")[0], *signals),
        ),
        "evaluations/cases, rubric": (
            200,
            "cases",
            lambda n: {
                "judge": "m",
                "cases": build_text_records(n, "input", "output"),
                "scorers": [{"type": "rubric", "criteria": "It is polite."}],
            },
        ),
        "evaluations/experiment": (
            100,
            "cases, 4 candidates",
            lambda n: {
                "models": ["m"],
                "templates": {name: f"{name}: {{input}}" for name in "abcd"},
                "cases": [{"input": text, "reference": "B"} for text in generate_texts(n)],
                "scorers": [{"type": "exact"}],
            },
        ),
        "evaluations/pairwise": (
            200,
            "pairs",
            lambda n: {"judge": "m", "cases": build_text_records(n, "input", "a", "b")},
        ),
        "evaluations/robustness": (
            5,
            "inputs",
            lambda n: {"model": "m", "cases": [{"input": text} for text in generate_texts(n, 200)]},
        ),
    }


def prepare_http_call(server, client, route, body, directory):
    """Return the function to time, or None if `route` is unavailable in this interface."""
    if route == "import":
        return None
    sent = {"data": body, "headers": otlp.PROTOBUF} if route == "traces" else {"json": body}
    return lambda: server.post(f"/v1/{route}", **sent).raise_for_status()


def prepare_client_call(server, client, route, body, directory):
    match route.split("/"):
        case ["import" | "traces"]:
            return None
        case ["evaluations", kind]:
            return partial(client.evaluate, kind, body)
        case ["reports", format] if format != "rankings":
            return partial(client.render, format, body["reports"])
    return partial(client.post, f"/v1/{route}", body)


def prepare_command_call(server, client, route, body, directory):
    url, codes = ["--url", server.url], [0]
    match route.split("/"):
        case ["evaluations", kind]:
            request = {"kind": kind, **body}
            for key in request.keys() & {"cases", "questions"}:
                (directory / "rows.json").write_text(json.dumps(request[key]))
                request[key] = "rows.json"
            (directory / "suite.yaml").write_text(json.dumps({"evaluations": {"timed": request}}))
            arguments = ["run", "suite.yaml", "--out", "out.json", *url]
        case ["reports", format] if format != "rankings":
            save_reports(directory / "saved.json", body["reports"])
            arguments = ["report", "saved.json", f"--{format}", "document", *url]
        case ["compare"]:
            for side in "baseline", "candidate":
                save_reports(directory / f"{side}.json", {"quiz": body[side]})
            arguments = ["compare", "baseline.json", "candidate.json", *url]
        case ["import"]:
            with (directory / "tests.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "__expected"), *body])
            arguments = ["import", "tests.csv"]
        case ["canary"]:
            options = [f"--{key}={value}" for key, value in body.items() if key != "gate"]
            arguments = ["canary", *options, "--max-regression=regex=0.03", "--timeout=0", *url]
            codes = [0, 1, 3]
        case _:
            return None

    def run():
        command = [sys.executable, "-m", "driftgauge_client", *arguments]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        assert process.returncode in codes, process.stdout + process.stderr

    return run


def time_call_ms(prepare_call, server, client, route, body):
    with tempfile.TemporaryDirectory() as directory:
        if not (call := prepare_call(server, client, route, body, Path(directory))):
            return None
        start_time = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start_time)


def main(words):
    with ExitStack() as stack:
        port, prometheus_port, prometheus_url = find_free_port(), find_free_port(), None
        if shutil.which("prometheus"):
            prometheus_url = stack.enter_context(
                run_prometheus(prometheus_port, [f"127.0.0.1:{port}"])
            )
        config = {
            "models": {"m": build_model_config(stack.enter_context(run_canned_model()), 64)},
            "monitors": MONITORS,
            "prometheus_url": f"http://127.0.0.1:{prometheus_port}",
        }
        server = stack.enter_context(Gunicorn(config, ["--port", str(port)]))
        client = Client(server.url)
        print("Milliseconds for 2, the usual number, and ten times that.\n")
        print("| Route | Usual size | HTTP | Client | Command line |\n|---|---|---|---|---|")
        for name, (typical_size, unit, request) in list_routes(client, prometheus_url).items():
            if words and not any(word in name for word in words):
                continue
            route, cells = name.partition(",")[0], []
            timed = partial(time_call_ms, server=server, client=client, route=route)
            timed(prepare_http_call, body=request(2))  # lazy imports are paid once
            # Saved reports are made once. Texts are new every time, so that no cache helps.
            is_saved = route.startswith(("reports", "compare", "canary"))
            build_body = cache(request) if is_saved else request
            for prepare_call in prepare_http_call, prepare_client_call, prepare_command_call:
                times = [
                    timed(prepare_call, body=build_body(size))
                    for size in (2, typical_size, 10 * typical_size)
                ]
                cell = (
                    ""
                    if None in times
                    else " / ".join(f"{milliseconds:,.0f}" for milliseconds in times)
                )
                cells.append(
                    cell + " STEEP" * bool(cell and times[2] > MAX_GROWTH_FACTOR * times[1])
                )
            print(f"| `{name}` | {typical_size:,} {unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
