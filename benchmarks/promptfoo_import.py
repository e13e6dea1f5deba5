"""Differential test of `driftgauge import` against promptfoo: make bench ONLY=promptfoo_import

Both programs read the same files and call the same loopback model, judge and embedder. The exit
code is 1 if a verdict or a message differs, or if the import lists a supported feature.
"""

import csv
import io
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.harness import OFFLINE_ENVIRONMENT, PEERS_HOME
from driftgauge_client import load_reports, load_suite
from tests.support.fake_openai import FakeOpenAI
from tests.support.servers import Gunicorn

ASSERTIONS_PER_SUITE = 90  # a gate has at most 100 rules
RANDOM_PATTERN_COUNT = 150
BASE_CONFIG = {"prompts": ["Answer {{index}}"], "providers": ["openai:chat:model"]}
OUTPUTS = [
    *("Paris", " Paris\n", "paris", "PARIS!", "In Paris, France.", "Paris\r\n", "a\nParis\nb", " "),
    *("Error 5001", "Error 500", "500", "-500", "1,500.00", "1.1", "1.10", "true", "null", "7"),
    *("red", "round", "red, round", "blue, flat", 'say "hi"', "red and blue", "{{x}}", "a\\d"),
    *("caf\u00e9", "cafe\u0301", "Stra\u00dfe", "STRASSE", "\u0130stanbul", "\u039f\u03a3", "ſ"),
    *("\u0663\u0664", "a\xa0b", "a\x85b", "a\ufeffb", "a\x1cb", "a\u2028b", "a\vb", "a\rb", "a-b"),
    *("😀", "a😀b", "ab", "one - two", "don't stop now", "東京は 首都です", "Sorry (really)."),
    *('{"a": 1, "b": [true]}', '{"b":[true],"a":1.0}', '{"a": true, "b": [1]}', '{"a": "x1"}'),
    *('{"a": "\u0663"}', "[1, 2]", " [1,2]\n", "[1, 2,]", '```json\n{"a": 1}\n```', "NaN", "{}"),
    *('"Paris"', '{"a": 1, "a": "x"}', "\ufeff{}", "word " * 999, "word " * 1001, ""),
    "<think>Paris</think>Rome",
]
SCHEMAS = [
    {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}},
    {"type": "object", "properties": {"a": {"type": "string", "pattern": r"\d$"}}},
    {"type": "object", "properties": {"a": {"enum": [1, "x"]}}, "additionalProperties": False},
    {"$schema": "http://json-schema.org/draft-07/schema#", "type": "array", "maxItems": 2},
    {"anyOf": [{"type": "null"}, {"type": "number", "exclusiveMinimum": 7}]},
]
TEXTS = ["Paris", "paris", 500, "500", 1.1, "cafe", "caf\u00e9", "strasse", "i", "s", "\u03c3", " "]
LISTS = [["red", "blue"], "red, blue", '"red, round","blue, flat"', [500, True], r'"\"hi\"",,say']
PATTERNS = [
    *(r"^Paris$", r"\d+", r"^\w+$", r"a\sb", r"a\Sb", r"a.b", r"a..b", r"^.{1,2}$", r"caf\b", "😀"),
    *(r"\b500\b", r"[^\x00-\x7f]", r"[\u0080-\uffff]", r"a[\s\S]b", r"a[^]b", r"a[]", r"[\w-.]{5}"),
    *(r"a{,2}", r"(?<city>Paris|Rome)\W", r"\u00e9", r"[😀]b", r"\(really\)\.$", r"[[:alpha:]]"),
]
VALUES = {
    "equals": [*TEXTS, True, "", {"a": 1, "b": [True]}, [1, 2], "{% raw %}{{x}}{% endraw %}"],
    "contains": [*TEXTS, "{{city}}", "{{ place.city }}{# comment #}"],
    "icontains": TEXTS,
    **dict.fromkeys(("contains-any", "contains-all", "icontains-any", "icontains-all"), LISTS),
    "starts-with": ["Paris", "Sorry (really)", "a\\d", "a\n", "😀", "cafe"],
    "regex": PATTERNS,
    "is-json": [None, *SCHEMAS],
    "word-count": [0, 1, 2, "3", {"min": 2}, {"max": 1000}, {"min": 1, "max": 2}],
}
CELLS = [
    *("Paris", " Paris ", "contains: 500", "not-contains: 500", "icontains:PARIS", "equals: 1.10"),
    *('not-contains-any: "red, round","blue, flat"', "contains-all: red,blue", "is-json", "1.10"),
    *("not-is-json", r"regex: ^\d+$", "starts-with: Error", "word-count: 2", "Error: 500"),
    *("contains-foo: red", "is-it", "not-equals:Paris", 'icontains-any: "SAY ""HI""", {{index}}'),
]
CHAT = [{"role": "system", "content": "Be {{tone}}.\n"}, {"role": "user", "content": "{{input}}"}]
PROMPT_FILES = {
    "two.txt": "First {{input}}\n  ---  \n\nSecond {{tone}}\n",
    "page.md": "\n# Title\n---\n{{input}}\n",
    "chat.json": json.dumps(CHAT),
    "chat.yaml": "- role: user\n  content: |\n    {{input}}\n",
    "text.txt": "  From a file \n\n",
    "tree.yaml": "b: 1.50\n2: [x, null]\n",
    "tree.json": '{"a":  1.50}\n',
    "more.csv": 'input,tone\n padded ," quoted, {{input}} "\n',
    "more.yaml": "- vars: {input: file://text.txt, tone: file://tree.json}\n",
}
PROMPT_CONFIG = r"""
providers: [openai:chat:model]
prompts:
  - "Plain {{ input }} and {{tone}}"
  - |
    {"answer": "{name}"} \{{input}} {input} {{missing}} {{user.name}} end
  - "{% raw %}{{input}} {% if %}{% endraw %}{# comment #} {{input}}"
  - '[{"role": "system", "content": "Be {{tone}}"}, {"role": "user", "content": "{{input}}"}]'
  - "- role: user\n  content: In YAML\n"
  - file://two.txt
  - file://page.md
  - file://chat.json
  - file://chat.yaml
tests:
  - vars: {input: "say \"hi\"\nnow\n", tone: 1.10, user: {name: Ann}}
  - vars: {input: [a, "{tone}!"], tone: [1, 2.50, null]}
  - vars: {input: "Nested {{tone}}", tone: True}
  - vars: {input: 007, tone: ''}
  - vars: {input: 0x1F, tone: 1e21}
  - vars: {input: 1_000, tone: 0.0000001}
  - vars: {input: 12345678901234567890, tone: no}
  - vars: {input: file://text.txt, tone: file://tree.yaml}
  - vars: {input: [file://text.txt, b], tone: file://tree.json}
  - file://more.csv
  - file://more.yaml
defaultTest: {assert: [{type: contains, value: x}]}
"""


@dataclass(frozen=True)
class Comparison:
    name: str
    expected: object  # promptfoo's result
    actual: object


class Runner:
    """Runs promptfoo, and the imported suite, in one directory."""

    def __init__(self, directory, model, service, files):
        self.directory, self.model, self.service = directory, model, service
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            (directory / name).write_text(
                text.replace("\x85", r"\u0085")
            )  # the import rejects it raw

    def run_promptfoo(self):
        """Return promptfoo's result for each test, in order."""
        executable = PEERS_HOME / "promptfoo/node_modules/.bin/promptfoo"
        options = ["--no-cache", "--no-write", "--no-table", "--no-share", "-o", "results.json"]
        self._run_command([executable, "eval", "-c", "config.yaml", *options], (0, 100))
        results = json.loads((self.directory / "results.json").read_text())["results"]["results"]
        return sorted(results, key=lambda result: result["testIdx"])

    def run_import(self, allow_listed=False):
        """Return the verdict of each gated metric, for each case of the first evaluation."""
        command = [sys.executable, "-m", "driftgauge_client"]
        stdout = self._run_command([*command, "import", "config.yaml"], (0,))
        assert allow_listed or "Everything was carried over" in stdout, stdout
        options = ["--url", self.service.url, "--out", "reports.json"]
        self._run_command([*command, "run", "suite.yaml", *options], (0, 1, 3))
        gate = next(iter(load_suite(self.directory / "suite.yaml"))).request["gate"]
        report = next(iter(load_reports(self.directory / "reports.json").values()))
        return [
            {
                rule["metric"]: rule.get("min", -math.inf) <= score <= rule.get("max", math.inf)
                for rule in gate
                if (score := item["scores"].get(rule["metric"])) is not None
            }
            for item in report["items"]
        ]

    def _run_command(self, command, exit_codes):
        environment = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        environment |= {
            "HOME": str(self.directory),
            "OPENAI_BASE_URL": self.model.url,
            **OFFLINE_ENVIRONMENT,
        }
        process = subprocess.run(
            command,
            cwd=self.directory,
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        output = process.stdout + process.stderr
        assert process.returncode in exit_codes, output[-3000:]
        return output


def generate_pattern(rng, depth=0):
    atoms = [*"abP5 .é😀-", r"\d", r"\w", r"\s", r"\W", r"\S", r"\D", "[a-c]", r"[^\w]", r"[^a\S]"]
    parts = []
    for _ in range(rng.randint(1, 3)):
        atom = rng.choice(atoms)
        if depth == 0 and rng.random() < 0.2:
            atom = f"({generate_pattern(rng, 1)}|{generate_pattern(rng, 1)})"
            quantifier = rng.choice(["", "?"])
        else:
            quantifier = rng.choice(["", "", "", "?", "{2}", "{1,3}?", *"*+" * (not parts)])
        parts.append(rng.choice(["", "", "", r"\b"]) + atom + quantifier)
    return rng.choice(["", "^"]) + "".join(parts) + rng.choice(["", "$"])


def compare_assertions(create_runner):
    rng = random.Random(0)
    pairs = [
        (prefix + kind, value)
        for kind, values in VALUES.items()
        for prefix, value in product(("", "not-"), values)
    ]
    pairs += [("regex", generate_pattern(rng)) for _ in range(RANDOM_PATTERN_COUNT)]
    assertions = [
        {"type": kind, "metric": f"m{index}"} | ({} if value is None else {"value": value})
        for index, (kind, value) in enumerate(pairs)
    ]
    for start in range(0, len(assertions), ASSERTIONS_PER_SUITE):
        yield from compare_batch(create_runner, assertions[start : start + ASSERTIONS_PER_SUITE])


def compare_batch(create_runner, assertions):
    # An empty `providerOutput` is ignored, so the model supplies that output.
    tests = [{"vars": {"index": i}, "providerOutput": output} for i, output in enumerate(OUTPUTS)]
    default_test = {"vars": {"city": "Paris\n", "place": {"city": "Paris"}}, "assert": assertions}
    config = BASE_CONFIG | {"tests": tests, "defaultTest": default_test}
    runner = create_runner({"config.yaml": config}, "")
    results = zip(OUTPUTS, runner.run_import(), runner.run_promptfoo(), strict=True)
    for output, verdicts, result in results:
        assert result.get("gradingResult"), result["error"]
        components = result["gradingResult"]["componentResults"]
        for assertion, component in zip(assertions, components, strict=True):
            name = f"{assertion} on {output[:40]!r}"
            yield Comparison(name, component["pass"], verdicts.get(assertion["metric"]))


def compare_csv_cells(create_runner):
    rows = [(index, *pair) for index, pair in enumerate(product(CELLS, OUTPUTS[:23]))]
    table = io.StringIO()
    csv.writer(table).writerows([("index", "__expected", "__providerOutput"), *rows])
    config = BASE_CONFIG | {"tests": "file://tests.csv"}
    runner = create_runner({"config.yaml": config, "tests.csv": table.getvalue()}, "")
    results = zip(rows, runner.run_promptfoo(), runner.run_import(), strict=True)
    for row, result, verdicts in results:
        yield Comparison(repr(row), [result["success"]], list(verdicts.values()))


def compare_file_values(create_runner):
    tests = [
        {"vars": {"index": 0}, "providerOutput": output, "assert": [{"type": kind, "value": value}]}
        for kind, value in [
            ("equals", "file://value.txt"),
            ("equals", "file://value.json"),
            ("contains-any", "file://value.json"),
            ("contains-any", ["file://value.txt"]),
        ]
        for output in ("Paris {{index}}", "Paris {{index}}\n", "Paris 0", "Paris 0\n", "[1, 2]")
    ]
    files = {
        "config.yaml": BASE_CONFIG | {"tests": [*tests, "file://tests.yaml", "file://tests.json"]},
        "tests.yaml": tests,
        "tests.json": tests,
        "value.txt": "Paris {{index}}\n",
        "value.json": [1, 2],
    }
    runner = create_runner(files, "")
    results = zip(tests * 3, runner.run_promptfoo(), runner.run_import(), strict=True)
    for index, (test, result, verdicts) in enumerate(results):
        yield Comparison(f"{index}: {test}", [result["success"]], list(verdicts.values()))


def compare_prompts(create_runner):
    runner = create_runner({"config.yaml": PROMPT_CONFIG, **PROMPT_FILES}, "x")

    def record_messages(run):
        runner.model.requests.clear()
        run()
        return {json.dumps(body["messages"], sort_keys=True) for body in runner.model.requests}

    expected, actual = record_messages(runner.run_promptfoo), record_messages(runner.run_import)
    for messages in sorted(expected | actual):
        yield Comparison(messages, messages in expected, messages in actual)


def reply_as_judge(body):
    """Approve an output marked GOOD, and each claim marked TRUE, in the format of the request."""
    prompt = "\n".join(message["content"] for message in body["messages"])
    claims = dict.fromkeys(re.findall(r"Claim \d is (?:TRUE|FALSE)", prompt))
    verdicts = ["yes" if "TRUE" in claim else "no" for claim in claims]
    approved = "GOOD" in prompt and "CRITERION" in prompt
    if '{"verdicts"' in prompt:
        return json.dumps({"verdicts": [{"reason": "", "verdict": entry} for entry in verdicts]})
    if '{"claims"' in prompt:
        return json.dumps({"claims": list(claims)})
    if '"verdict"' in prompt:
        return json.dumps({"reason": "", "verdict": "yes" if approved else "no"})
    if "[Attributed]" in prompt:
        return "\n".join(f"A claim. [{'Not ' * (entry == 'no')}Attributed]" for entry in verdicts)
    if "Final verdict" in prompt:
        return f"Final verdict for each statement in order: {'. '.join(verdicts)}."
    if claims:
        return "\n".join(claims)
    if '"pass"' in prompt or "pass:" in prompt:
        return json.dumps({"reason": "", "pass": approved, "score": int(approved)})
    return "Y" if approved else "N"


def embed_cosine(text):
    """Return a unit vector whose cosine with the vector of "1" is the number in `text`."""
    cosine = float(text)
    return [cosine, math.sqrt(1 - cosine**2)]


def compare_model_graded(create_runner):
    pairs = [
        ({"type": kind, "value": "CRITERION"}, output)
        for kind, output in product(("llm-rubric", "model-graded-closedqa"), ("GOOD", "BAD"))
    ]
    for threshold in {}, {"threshold": 0.9}:
        for kind, cosine in product(("similar", "similar:cosine"), ("0.7", "0.77", "0.95")):
            pairs.append(({"type": kind, "value": "1", **threshold}, cosine))
        for true_count in range(5):
            text = " ".join(f"Claim {n} is {str(n < true_count).upper()}." for n in range(4))
            pairs.append(({"type": "context-recall", "value": text, **threshold}, "An answer."))
            pairs.append(({"type": "context-faithfulness", **threshold}, text))
    variables = {"index": 0, "query": "Why?", "context": "A passage."}
    tests = [
        {"vars": variables, "providerOutput": output, "assert": [assertion]}
        for assertion, output in pairs
    ]
    provider = {"text": "openai:chat:model", "embedding": "openai:embedding:embedder"}
    config = BASE_CONFIG | {"tests": tests, "defaultTest": {"options": {"provider": provider}}}
    runner = create_runner({"config.yaml": config}, reply_as_judge)
    results = zip(pairs, runner.run_promptfoo(), runner.run_import(allow_listed=True), strict=True)
    for pair, result, verdicts in results:
        yield Comparison(repr(pair), [result["success"]], list(verdicts.values()))


class Model(FakeOpenAI):
    """Also accepts the single string that promptfoo sends as an embedding's `input`."""

    def render(self, path, body, answer):
        if isinstance(body.get("input"), str):
            body = body | {"input": [body["input"]]}
        return super().render(path, body, answer)


def main():
    difference_count = 0
    with Model(embed=embed_cosine) as model, tempfile.TemporaryDirectory() as root:
        config = {
            "models": {"openai/model": model.build_config()},
            "embedders": {"auto": model.build_config()},
        }
        with Gunicorn(config) as service:

            def create_runner(files, respond):
                model.respond = respond
                return Runner(Path(tempfile.mkdtemp(dir=root)), model, service, files)

            for label, compare in {
                "CSV cells, verdicts": compare_csv_cells,
                "Values in files, verdicts": compare_file_values,
                "Prompts, distinct requests": compare_prompts,
                "Model-graded assertions, verdicts": compare_model_graded,
                "Deterministic assertions, verdicts": compare_assertions,
            }.items():
                comparisons = list(compare(create_runner))
                differences = [entry for entry in comparisons if entry.expected != entry.actual]
                print(f"{label}: {len(differences):,} of {len(comparisons):,} differ", flush=True)
                for entry in differences[:20]:
                    print(f"  {entry.name}: promptfoo {entry.expected}, driftgauge {entry.actual}")
                difference_count += len(differences)
    return int(difference_count > 0)


if __name__ == "__main__":
    sys.exit(main())
