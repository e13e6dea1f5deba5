"""The deterministic checks and similarity scorers, through HTTP."""

import json
import random

import pytest

from tests.support.judge_replays import read_jsonl


@pytest.fixture
def app(serve):
    return serve()


def score_outputs(app, scorer, outputs, **case):
    cases = [{"output": output, **case} for output in outputs]
    report = app.evaluate("cases", cases=cases, scorers=[{**scorer, "name": "it"}])
    return [item["scores"].get("it", item["unscored"].get("it")) for item in report["items"]]


@pytest.mark.parametrize(
    ("scorer", "passes", "fails"),
    [
        ({"type": "exact"}, " Café\n", "café"),
        ({"type": "exact"}, "Cafe\u0301", "Café."),
        ({"type": "exact", "value": ["no", "YES"], "ignore_case": True}, "yes", "Café"),
        ({"type": "contains"}, "At the Café.", "At the bar."),
        ({"type": "contains", "value": ["a", "b"]}, "ba", "a"),
        ({"type": "contains", "value": ["a", "b"], "match": "any"}, "a", "c"),
        ({"type": "not_contains", "value": ["a", "b"]}, "c", "b"),
        ({"type": "regex", "pattern": r"\d{3}$"}, "no. 123", "123 no."),
        ({"type": "regex", "value": "^(a+)+$", "ignore_case": True}, "AA", "a" * 50_000 + "!"),
        ({"type": "length", "max": 3}, "😀😀😀", "four"),
        ({"type": "length", "min": 2, "max": 2, "unit": "words"}, "two - words", "one"),
        ({"type": "length", "min": 2, "unit": "sentences"}, "东京。本州。", "Dr. Lee left."),
        ({"type": "json"}, '{"a": [1]}', '{"a": NaN}'),
        ({"type": "json"}, "null", "```json\n{}\n```"),
        ({"type": "json", "allow_fence": True}, "```json\n{}\n```", "Here: {}"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_check_passes_and_fails_known_outputs(app, scorer, passes, fails):
    assert score_outputs(app, scorer, [passes, fails], reference="Café") == [1, 0]


def test_length_without_bounds_is_the_length(app):
    assert score_outputs(app, {"type": "length"}, ["abc", ""]) == [3, 0]


DRAFT_7 = "http://json-schema.org/draft-07/schema#"
BACKTRACKING_PATTERN, BACKTRACKING_INPUT = "^(a+)+$", "a" * 60 + "!"


@pytest.mark.parametrize(
    ("schema", "passes", "fails"),
    [
        ({"required": ["a"], "properties": {"a": {"type": "integer"}}}, {"a": 1}, {"a": "1"}),
        ({"$defs": {"n": {"minimum": 1}}, "items": {"$ref": "#/$defs/n"}}, [1], [0]),
        ({"properties": {"a": {}}, "additionalProperties": False}, {"a": 1}, {"b": 1}),
        ({"additionalProperties": {"type": "string"}}, {"a": ""}, {"a": 1}),
        ({"uniqueItems": True}, [1, True, {"a": [0]}, {"a": [False]}], [{"a": 1}, {"a": 1.0}]),
        ({"pattern": "^[\\u00e0-\\u00ff]$"}, "é", "e"),
        ({"pattern": BACKTRACKING_PATTERN}, "aa", BACKTRACKING_INPUT),
        (
            {"patternProperties": {BACKTRACKING_PATTERN: {}}, "additionalProperties": False},
            {"a": 1},
            {BACKTRACKING_INPUT: 1},
        ),
        (
            {"$schema": DRAFT_7, "pattern": BACKTRACKING_PATTERN, "items": {"$ref": "#"}},
            ["a"],
            [BACKTRACKING_INPUT],
        ),
    ],
)
def test_json_schema_accepts_and_rejects_known_values(app, schema, passes, fails):
    assert score_outputs(
        app, {"type": "json", "schema": schema}, map(json.dumps, [passes, fails])
    ) == [
        1,
        0,
    ]


def test_schema_that_times_out_is_unscored(app, monkeypatch):
    monkeypatch.setattr("driftgauge.scorers.json_schema.BASE_TIMEOUT_SECONDS", 0.05)
    doubling = {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(40)}
    for schema in {"$ref": "#"}, {"$defs": {**doubling, "40": {}}, "$ref": "#/$defs/0"}:
        assert score_outputs(app, {"type": "json", "schema": schema}, ["1"]) == ["too_complex"]


def test_remote_schema_reference_is_never_fetched(app, fake):
    server = fake(lambda body: "{}")
    remote = {"$ref": server.url + "/schema.json"}
    body = {"cases": [{"output": "1"}], "scorers": [{"type": "json", "schema": remote}]}
    assert "Remote schemas are not fetched" in app.evaluate("cases", 422, **body)["detail"]
    hidden = {"$ref": "#/elsewhere", "elsewhere": remote}
    assert score_outputs(app, {"type": "json", "schema": hidden}, ["1"]) == ["bad_schema"]
    assert not server.requests


@pytest.mark.parametrize(
    ("scorer", "expected_detail"),
    [
        ({"type": "regexp"}, "Did you mean 'regex'"),
        ({"type": "regex"}, "Give exactly one of `pattern` and `value`"),
        ({"type": "regex", "pattern": "(?=a)"}, "look-around"),
        ({"type": "contains", "value": ""}, "scorers[0].value"),
        ({"type": "length", "min": 2, "max": 1}, "`min` (2) must not exceed `max` (1)"),
        ({"type": "json", "schema": {"type": "text"}}, "Not a JSON Schema"),
        ({"type": "json", "schema": {"$schema": [1]}}, "Not a JSON Schema"),
        ({"type": "json", "schema": 3}, "Not a JSON Schema"),
        ({"type": "json", "schema": {"pattern": r"(a)\1"}}, "back-references"),
        ({"type": "g_eval"}, "scorers[0].criteria"),
        ({"type": "g_eval", "criteria": "Good", "scale": [5, 1]}, "scorers[0].scale"),
        ({"type": "g_eval", "criteria": "Good"}, "Name a model as `judge`"),
        ({"type": "bleu"}, "cases[0].reference"),
    ],
)
def test_rejects_invalid_scorer_options(app, scorer, expected_detail):
    problem = app.evaluate("cases", 422, cases=[{"output": "a"}], scorers=[scorer])
    assert expected_detail in problem["detail"]


@pytest.fixture
def pairs(data):
    records = read_jsonl(data / "pairwise/pairs.jsonl")
    return [{"reference": row["output_1"], "output": row["output_2"]} for row in records]


def test_bleu_matches_sacrebleu(app, pairs):
    import sacrebleu

    rng, parts = random.Random(0), [*"ab1 .,-\n'(", " a ", " 1 ", "&amp;", "<skipped>"]
    texts = ("b" + "".join(rng.choices(parts, k=rng.randint(0, 25))) for _ in range(600))
    pairs = pairs + [{"reference": text, "output": next(texts)[1:]} for text in texts]
    report = app.evaluate("cases", cases=pairs, scorers=[{"type": "bleu"}])
    expected = [sacrebleu.sentence_bleu(p["output"], [p["reference"]]).score / 100 for p in pairs]
    assert [item["scores"]["bleu"] for item in report["items"]] == pytest.approx(expected)


def test_rouge_matches_rouge_score(app, pairs):
    from rouge_score.rouge_scorer import RougeScorer

    rng, words = random.Random(0), ["a", "B", "café", "x-1", "don't", "β", "…", "a_b"]
    texts = (" ".join(["a", *rng.choices(words, k=rng.randint(0, 6))]) for _ in range(100))
    pairs = pairs[::4] + [{"reference": text, "output": next(texts)[2:]} for text in texts]
    variants = ["rouge1", "rouge2", "rougeL"]
    scorers = [{"type": "rouge", "name": v, "variant": v, "tokenize": "ascii"} for v in variants]
    report = app.evaluate("cases", cases=pairs, scorers=scorers)
    for pair, item in zip(pairs, report["items"], strict=True):
        for variant, score in (
            RougeScorer(variants).score(pair["reference"], pair["output"]).items()
        ):
            assert item["scores"][variant] == pytest.approx(score.fmeasure)
            assert item["evidence"][variant] == pytest.approx(score._asdict())


@pytest.mark.parametrize("scorer_type", ["bleu", "rouge", "ioo"])
@pytest.mark.parametrize(
    "text",
    [
        "东京是日本的首都",
        "とうきょうはしゅとです",
        "Москва это столица России",
        "กรุงเทพเป็นเมืองหลวง",
    ],
)
def test_non_latin_scripts_are_scored(app, scorer_type, text):
    same, close, other = score_outputs(
        app, {"type": scorer_type}, [text, text[:-2], "nothing"], reference=text
    )
    assert same == pytest.approx(1)
    assert other == 0 < 0.4 < close < 1


@pytest.mark.parametrize("scorer_type", ["bleu", "rouge", "ioo"])
def test_empty_reference_is_unscored_and_empty_output_scores_zero(app, scorer_type):
    assert score_outputs(app, {"type": scorer_type}, ["text"], reference="") == ["empty_reference"]
    assert score_outputs(app, {"type": scorer_type}, [""], reference="text") == [0]


def test_cosine_separates_related_from_unrelated_texts(app):
    outputs = ["A kitten is asleep.", "Interest rates rose."]
    near, far = score_outputs(app, {"type": "cosine"}, outputs, reference="The cat sleeps.")
    assert near > 0.5 > 0.2 > far


def test_empty_output_has_cosine_zero(app):
    assert score_outputs(app, {"type": "cosine"}, ["", " \n", "\u200b"], reference="A cat.") == [
        0,
        0,
        0,
    ]
    assert (
        score_outputs(app, {"type": "cosine"}, ["A cat.", ""], reference="") == ["empty_text"] * 2
    )


@pytest.mark.parametrize("collapse", ["", "服务器暂时不可用"])
def test_cosine_gate_fails_on_a_few_degenerate_outputs(app, collapse):
    def evaluate_outputs(outputs, **request):
        cases = [{"id": n, "output": o, "reference": "A cat."} for n, o in enumerate(outputs)]
        return app.evaluate("cases", cases=cases, scorers=[{"type": "cosine"}], **request)

    gate = {
        "baseline": evaluate_outputs(["A cat."] * 500),
        "gate": [{"metric": "cosine", "max_regression": 0.02}],
    }
    assert evaluate_outputs(["A cat."] * 500, **gate)["gate"]["verdict"] == "pass"
    report = evaluate_outputs([collapse] * 20 + ["A cat."] * 480, **gate)
    assert report["gate"]["verdict"] == "fail"


def test_ifeval_reports_the_four_benchmark_metrics(app):
    cases = [
        {
            "output": "Sure, here:\nall lower",
            "instruction_id_list": ["punctuation:no_comma", "keywords:existence"],
            "kwargs": [{}, {"keywords": ["lower"]}],
        },
        {"output": "one, two", "instruction_id_list": ["punctuation:no_comma"]},
    ]
    metrics = app.evaluate("cases", cases=cases, scorers=[{"type": "ifeval"}])["metrics"]
    assert {name: metric["value"] for name, metric in metrics.items()} == pytest.approx(
        {
            "ifeval": 0,
            "ifeval_loose": 1 / 2,
            "ifeval_instruction": 1 / 3,
            "ifeval_instruction_loose": 2 / 3,
        }
    )
    cases[1]["instruction_id_list"] = ["punctuation:none"]
    problem = app.evaluate("cases", 422, cases=cases, scorers=[{"type": "ifeval"}])
    assert "cases[1]" in problem["detail"]
