"""`driftgauge import`, for promptfoo's files."""

import json
import random
import re

import pytest

from driftgauge.scorers import judge as service_criteria
from driftgauge.scorers.judge import MAX_CRITERIA_CHARACTERS
from driftgauge.scorers.patterns import compile_pattern
from driftgauge_client import load_suite
from driftgauge_client.files.promptfoo.assertions import FIELD_PATTERNS, MAX_CRITERIA_LENGTH
from driftgauge_client.files.promptfoo.javascript import UnsupportedFeatureError
from driftgauge_client.files.promptfoo.patterns import translate_pattern_to_re2
from tests.support.fake_openai import get_prompt

CONFIG = r"""
description: Greetings
prompts: [file://prompts.txt]
providers:
  - {id: "openai:chat:small", config: {temperature: 0.5, seed: 3}}
  - ollama:tiny
outputPath: results.csv
assertionTemplates:
  polite: {type: not-icontains, value: GO AWAY}
defaultTest:
  assert: [{$ref: "#/assertionTemplates/polite"}]
tests:
  - vars: {language: [Czech, Welsh], text: 1.10}
    assert:
      - {type: contains, value: "{{language}}"}
      - {type: contains-all, value: [1.10, "{name}"], weight: 2}
      - {type: javascript, value: output.length > 3}
      - {type: regex, value: "(?<!x)y"}
      - {type: not-starts-with, value: "Sorry (really)"}
      - {type: is-json, transform: output.trim()}
  - file://more.csv
"""
PROMPTS = "In {{ language }}, to {name}: {{text}}\n---\n{{text}} {name} {{language}}\n"
MORE = "language,text,__expected1,__expected2,__prefix\nThai,Hi,icontains: THAI,Hello: you,Note\n"


def test_imported_configuration_is_runnable(driftgauge, run_suite, model, tmp_path):
    driftgauge.write_files(
        {"promptfooconfig.yaml": CONFIG, "prompts.txt": PROMPTS, "more.csv": MORE}
    )
    output = driftgauge(0, "import", "promptfooconfig.yaml")
    for unsupported in (
        "outputPath",
        "seed",
        "ollama:tiny",
        "javascript",
        "(?<!x)y",
        "weight",
        "is-json",
    ):
        assert unsupported in output
        assert unsupported in (tmp_path / "suite.yaml").read_text()
    assert "`prefix`. (more.csv, row 2)" in output
    first, _ = load_suite(tmp_path / "suite.yaml")
    assert (first.request["model"], first.request["params"]) == (
        "openai/small",
        {"temperature": 0.5},
    )

    run_suite(1, "--model", "echo", "--out", "out.json")
    assert "In Welsh, to {name}: 1.1" in map(get_prompt, model.requests)
    for report in driftgauge.load_reports().values():
        verdicts = {rule["metric"]: rule["verdict"] for rule in report["gate"]["rules"]}
        passing = ["not_icontains", "contains", "contains_all", "not_starts_with", "icontains"]
        assert verdicts == {**dict.fromkeys(passing, "pass"), "equals": "fail"}
    assert "exists already" in driftgauge(2, "import", "promptfooconfig.yaml")


@pytest.mark.parametrize(
    ("files", "messages"),
    [
        ({"tests.csv": "text,__expected\nHi,Hi"}, ["Hi"]),
        (
            {
                "config.json": '{"prompts": "chat.yaml", "tests": [{"vars": {"text": "Hi"}}]}',
                "chat.yaml": "[{role: system, content: 'Say {{text}}'}, {role: user, content: Go}]",
            },
            ["Say Hi", "Go"],
        ),
    ],
)
def test_standalone_csv_and_chat_prompt_are_imported(driftgauge, run_suite, model, files, messages):
    driftgauge.write_files(files)
    driftgauge(0, "import", next(iter(files)))
    run_suite(0, "--model", "echo")
    assert [message["content"] for message in model.requests[-1]["messages"]] == messages


def import_tests(driftgauge, tests, prompts=("{{text}}",), files=None):
    """Import a configuration with these tests, and return the command's output."""
    config = {"prompts": prompts, "providers": ["openai:small"], "tests": tests}
    driftgauge.write_files({"config.json": json.dumps(config), **(files or {})})
    return driftgauge(0, "import", "config.json")


def get_verdicts(driftgauge):
    """Return whether each case meets the limits of the imported gate."""
    [evaluation] = load_suite(driftgauge.directory / "suite.yaml")
    [report] = driftgauge.load_reports().values()
    limits = {rule["metric"]: rule.get("min", 0) for rule in evaluation.request["gate"]}
    return [
        all(item["scores"].get(metric, limit) == limit for metric, limit in limits.items())
        for item in report["items"]
    ]


# Each assertion's type and value, an output, and promptfoo's verdict.
VERDICTS = [
    ("not-contains", 500, "Error 5001", False),
    ("contains", 1.10, "1.15", True),
    ("contains", "cafe", "cafe\u0301", True),
    ("icontains", "strasse", "Straße", False),
    ("not-contains-any", '"red, round","blue, flat"', "It is red, round.", False),
    ("not-contains-any", '"red, round","blue, flat"', "It is red.", True),
    ("not-contains-all", ["red", "blue"], "red", True),
    ("equals", "Paris", "Paris\n", False),
    ("not-equals", "Paris", " Paris", True),
    ("equals", {"a": 1, "b": [True]}, '{"b": [true], "a": 1.0}', True),
    ("equals", "{% raw %}{{text}}{% endraw %}", "{{text}}", True),
    ("regex", r"\d", "\u0663", False),
    ("regex", r"caf\b", "café", True),
    ("regex", r"^.$", "😀", False),
    ("regex", r"a[^]b", "a\nb", True),
    ("word-count", 3, "one - two", True),
    ("not-word-count", {"max": 1000}, "word " * 1001, True),
    ("is-json", {"type": "string", "pattern": r"^\w+$"}, '"café"', False),
]


def test_assertion_verdicts_match_promptfoo(driftgauge, run_suite):
    tests = [
        {
            "vars": {"text": "x"},
            "providerOutput": output,
            "assert": [{"type": kind, "value": value}],
        }
        for kind, value, output, _ in VERDICTS
    ]
    assert "Everything was carried over" in import_tests(driftgauge, tests)
    run_suite(1, "--model", "echo", "--out", "out.json")
    actual = [(*row[:3], ok) for row, ok in zip(VERDICTS, get_verdicts(driftgauge), strict=True)]
    assert actual == VERDICTS


def test_csv_cell_verdicts_match_promptfoo(driftgauge, run_suite):
    rows = [
        "text,__expected,__providerOutput",
        'x,"not-contains-any: ""red, round"",""blue, flat""","red, round"',
        "x,not-contains: 500,Error 5001",
        "x,Paris, Paris",
        "x,is-it: true,is-it: true",
    ]
    stdout = import_tests(driftgauge, "file://tests.csv", files={"tests.csv": "\n".join(rows)})
    assert "Everything was carried over" in stdout
    run_suite(1, "--model", "echo", "--out", "out.json")
    assert get_verdicts(driftgauge) == [False, False, False, True]


def test_default_thresholds_match_promptfoo(driftgauge, tmp_path):
    assertions = [{"type": "context-recall", "value": "A."}, {"type": "context-faithfulness"}]
    tests = [{"vars": {"text": "x", "context": "A."}, "assert": assertions}, "file://tests.csv"]
    table = "text,context,__expected\nx,A.,context-recall: A.\nx,A.,similar:cosine(0.9):x\n"
    stdout = import_tests(driftgauge, tests, files={"tests.csv": table})
    assert "The exact verdict of similar:cosine" in stdout
    [evaluation] = load_suite(tmp_path / "suite.yaml")
    assert [rule["min"] for rule in evaluation.request["gate"]] == [0.5, 0.5, 0.75, 0.9]
    assert evaluation.request["cases"][-1]["reference"] == "x"


def test_features_without_an_equivalent_are_listed(driftgauge):
    cells = ["rouge-l: x", "similar:dot(0.9):x", "trajectory:tool-used: x", "pi: x", "is-refusal"]
    assertions = [
        {"type": "is-json", "value": {"type": "string", "format": "email"}},
        {"type": "regex", "value": "(?i)paris"},
        {"type": "regex", "value": "a{1001}"},
        {"type": "contains-any", "value": '"unterminated'},
        {"type": "contains", "value": "{{text | upper}}"},
        {"type": "contains", "value": "optional", "weight": 0},
    ]
    tests = [{"vars": {"text": "{% if x %}"}, "assert": assertions}, "file://tests.csv"]
    prompts = ["{% if text %}x{% endif %}", '[{"role": "user", "content": []}]', "langfuse://x"]
    table = "text,__expected\n" + "".join(f"x,{cell}\n" for cell in cells)
    stdout = " ".join(import_tests(driftgauge, tests, prompts, {"tests.csv": table}).split())
    for expected in (
        *("rouge-l", "similar:dot", "trajectory:tool-used", "assertion pi", "is-refusal"),
        *("`format`", "(?i)paris", "a{1001}", "unterminated", "upper", "optional"),
        *("variable `text`", "The prompt. Nunjucks", "list of messages", "prompts[2]"),
    ):
        assert expected in stdout


def test_assertions_that_the_service_rejects_are_listed(driftgauge, run_suite):
    assertions = [
        {"type": "llm-rubric", "value": "Is faithful to the context"},
        {"type": "model-graded-closedqa", "value": "Agrees with the reference"},
        {"type": "regex", "value": r"\S{0,1000}-" * 6},
        {"type": "is-json", "value": {"pattern": r"\S{0,1000}-" * 2}},
        {"type": "not-contains-any", "value": list(range(1001))},
        {"type": "regex", "value": r"^[\s\S]{0,1000}$"},
    ]
    stdout = import_tests(driftgauge, [{"vars": {"text": "x"}, "assert": assertions}])
    stdout = " ".join(stdout.split())
    assert stdout.count("too large for RE2") == 2
    for expected in "requires `contexts`", "requires `reference`", "more than 1,000 values":
        assert expected in stdout
    run_suite(0, "--model", "echo", "--out", "out.json")
    assert get_verdicts(driftgauge) == [True]


def test_criteria_constants_match_service():
    assert FIELD_PATTERNS == service_criteria._FIELD_MENTION_PATTERNS  # noqa: SLF001
    assert MAX_CRITERIA_LENGTH == MAX_CRITERIA_CHARACTERS


@pytest.mark.parametrize("unicode", [False, True])
@pytest.mark.parametrize(
    "atom", [*"a.😀", r"\S", r"\w", "[^a]", r"[^\u0901]", r"[\u0101-\uf123]", "(a|é+|)", r"[^\s,]"]
)
def test_largest_translated_pattern_compiles(atom, unicode):
    largest_pattern = ""
    with pytest.raises(UnsupportedFeatureError, match="too large"):
        for copy_count in range(1, 200):
            largest_pattern = translate_pattern_to_re2(
                f"(?:{atom}){{0,500}}-" * copy_count, unicode
            )
    assert largest_pattern
    compile_pattern(largest_pattern, unicode=unicode)


def test_yaml_1_1_line_break_is_rejected(driftgauge):
    driftgauge.write_files({"config.yaml": 'prompts: ["a\x85b"]'})
    assert "U+0085" in driftgauge(2, "import", "config.yaml")


def test_rendered_messages_match_promptfoo(driftgauge, run_suite, model):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{input}}"}]
    prompts = [json.dumps(chat), "{% raw %}{{input}}{% endraw %} {# note #}{{numbers}}"]
    variables = {"input": 'Say "hi"\n', "numbers": [1, 2.0]}
    tests = [{"vars": variables, "assert": [{"type": "not-equals", "value": "x"}]}]
    assert "Everything was carried over" in import_tests(driftgauge, tests, prompts)
    model.requests.clear()
    run_suite(0, "--model", "echo")
    assert sorted(
        [message["content"] for message in body["messages"]] for body in model.requests
    ) == [
        ["Be brief.", 'Say "hi"'],
        ["{{input}} 1,2"],
    ]


def test_random_patterns_are_listed_or_match_as_in_ascii_mode(driftgauge, run_suite):
    rng = random.Random(0)
    tokens = [*"ab1 ()|*+?.^", r"\d", r"\W", r"\s", r"\b", "[a-]", r"[^\S1]", "{2}", "{1,2}"]
    pairs = [
        ("".join(rng.choices(tokens, k=rng.randint(1, 5))), "".join(rng.choices("ab1 é-", k=4)))
        for _ in range(400)
    ]
    tests = [
        {
            "vars": {"text": "x"},
            "providerOutput": text,
            "assert": [{"type": "regex", "value": value}],
        }
        for value, text in pairs
    ]
    import_tests(driftgauge, tests)
    run_suite(1, "--model", "echo", "--out", "out.json")
    [report] = driftgauge.load_reports().values()
    scores = [item["scores"].get("regex") for item in report["items"]]
    assert sum(score is not None for score in scores) > 100
    for (pattern, text), score in zip(pairs, scores, strict=True):
        assert score is None or score == bool(re.search(pattern, text, re.ASCII)), (pattern, text)
