"""Compatibility with nonstandard model servers, tested through the HTTP API."""

import json

import pytest

from tests.support.fake_openai import FakeOpenAI, FakeReply, embed_bag_of_words, get_prompt
from tests.support.fake_vertex import FakeEndpoint

PERU_CASE = {"input": "Which city?", "reference": "Lima"}
G_EVAL_SCORER = {"type": "g_eval", "criteria": "It reads well."}


@pytest.fixture
def start_evaluator(serve):
    """A factory that starts a service for a fake model and returns an evaluate function."""

    def start_service(model, **settings):
        app = serve(models={"m": model.build_config(**settings)})
        request = {"model": "m", "scorers": [{"type": "contains"}]}
        return lambda *cases, **options: app.evaluate("cases", cases=[*cases], **request | options)

    return start_service


def build_rejection(message, status=400):
    return FakeReply(status=status, error={"message": message})


@pytest.mark.parametrize(
    ("beside", "message"),
    [
        ({"reasoning_effort": "high"}, "temperature is supported only when reasoning_effort=none"),
        ({"top_p": 0.9}, "`temperature` and `top_p` cannot both be specified for this model."),
    ],
)
def test_parameter_is_omitted_only_for_same_call_shape(fake, start_evaluator, beside, message):
    model = fake(
        lambda b: build_rejection(message) if {"temperature", *beside} <= b.keys() else "Lima"
    )
    run = start_evaluator(model)
    adapted, unadapted, repeated = (
        run(PERU_CASE, params=beside),
        run(PERU_CASE),
        run(PERU_CASE, params=beside),
    )
    assert [body.get("temperature") for body in model.requests] == [0, None, 0, None]
    assert unadapted["notes"] == []
    assert adapted["subject"] == repeated["subject"]


def test_omitted_parameter_changes_signature_but_allows_resume(fake, start_evaluator):
    before = start_evaluator(model := fake("Lima"))(PERU_CASE)
    model.respond = lambda body: (
        build_rejection("No temperature") if "temperature" in body else "Lima"
    )
    run = start_evaluator(model)
    after = run(PERU_CASE, baseline=before)
    assert after["subject"]["signature"] != before["subject"]["signature"]
    assert after["comparison"]["changed"] == ["left_out"]
    resumed = run(PERU_CASE, resume=after)
    assert (resumed["usage"]["calls"], resumed["subject"]) == (0, after["subject"])


def test_parses_openrouter_upstream_error(fake, start_evaluator):
    raw = json.dumps({"error": {"message": "temperature is not supported"}})
    error = {"message": "Provider returned error", "metadata": {"raw": raw}}
    model = fake(
        lambda body: FakeReply(status=400, error=error) if "temperature" in body else "Lima"
    )
    assert start_evaluator(model)(PERU_CASE)["metrics"]["contains"]["value"] == 1


def test_splits_long_text_for_unknown_embedder(stack, serve):
    truncating_server = stack.enter_context(
        FakeOpenAI(embed=lambda text: embed_bag_of_words(text[:1000]))
    )
    app = serve(embedders={"e": truncating_server.build_config()})
    case = {"reference": "same " * 200 + "left " * 600, "output": "same " * 200 + "east " * 600}
    report = app.evaluate("cases", cases=[case], scorers=[{"type": "cosine"}], embedder="e")
    assert report["metrics"]["cosine"]["value"] == pytest.approx(0.1, abs=0.05)


def build_truncating_responder(context):
    """Return a responder that truncates prompts to `context` words, as Ollama does."""

    def build_reply(body):
        sizes = [len(turn["content"].split()) for turn in body["messages"]]
        while len(sizes) > 1 and sum(sizes) > context:
            del sizes[0]
        usage = {"prompt_tokens": min(context, sum(sizes)), "completion_tokens": 1}
        choices = [{"message": {"content": "Lima"}, "finish_reason": "stop"}]
        return FakeReply(
            raw={"choices": choices, "usage": usage, "system_fingerprint": "fp_ollama"}
        )

    return build_reply


@pytest.mark.parametrize(
    ("context", "words", "cut"),
    [
        (4096, [5620], True),
        (4096, [4100], True),
        (3000, [9000], True),
        (4096, [500, 3000, 800], True),
        (4096, [2048], False),
        (4096, [500, 3000, 80], False),
    ],
)
def test_server_truncated_prompt_is_unscored(fake, start_evaluator, context, words, cut):
    roles = ("user", "assistant", "user")
    messages = [{"role": role, "content": "ab " * n} for role, n in zip(roles, words, strict=False)]
    report = start_evaluator(fake(build_truncating_responder(context)))(
        {"messages": messages, "reference": "Lima"}, PERU_CASE
    )
    assert report["counts"]["unscored"] == ({"context_overflow": 1} if cut else {})


def test_low_token_counts_do_not_double_calls(fake, start_evaluator):
    model = fake(build_truncating_responder(10**6))
    long_cases = [{"input": "understanding " * (1100 + n), "reference": "Lima"} for n in range(60)]
    assert start_evaluator(model, max_concurrency=2)(*long_cases)["counts"]["scored"] == 60
    assert model.calls <= 63


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for response_format 'reply': 'minimum' is not permitted.",
        "output_format.schema: For 'integer' type, properties maximum, minimum are not supported",
    ],
)
def test_rejected_schema_bounds_become_enum(fake, serve, message):
    verdict = '{"score": 5, "reason": "Clear."}'
    judge = fake(
        lambda b: build_rejection(message) if "minimum" in str(b["response_format"]) else verdict
    )
    request = {
        "cases": [{"input": "Hi", "output": "Hello."}],
        "scorers": [G_EVAL_SCORER],
        "judge": "j",
    }
    assert serve(models={"j": judge}).evaluate("cases", **request)["counts"]["scored"] == 1
    schema = judge.requests[-1]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["score"] == {"type": "integer", "enum": [1, 2, 3, 4, 5]}


def test_vertex_endpoint_preserves_schema_key_order(stack, serve):
    judge = stack.enter_context(FakeEndpoint('{"score": 5, "reason": "Clear."}'))
    request = {
        "cases": [{"input": "Hi", "output": "Hello."}],
        "scorers": [G_EVAL_SCORER],
        "judge": "j",
    }
    serve(models={"j": judge.build_config()}).evaluate("cases", **request)
    schema = judge.requests[0]["instances"][0]["response_format"]["json_schema"]["schema"]
    assert [*schema["properties"]] == schema["required"]
    assert judge.paths[0].endswith(":rawPredict")


@pytest.mark.parametrize("finish", ["content_filter: RECITATION", "SAFETY", "content_filtered"])
def test_recognizes_filter_finish_reason_variants(fake, start_evaluator, finish):
    assert start_evaluator(fake(FakeReply("", finish)))(PERU_CASE)["counts"]["unscored"] == {
        "filtered": 1
    }


@pytest.mark.parametrize(
    ("finish", "reason"),
    [("model_context_window_exceeded", "truncated"), ("error: upstream", "error_in_reply")],
)
def test_nonstandard_finish_reason_is_unscored(fake, start_evaluator, finish, reason):
    model = fake(
        lambda body: "Lima" if get_prompt(body) == PERU_CASE["input"] else FakeReply("Li", finish)
    )
    report = start_evaluator(model)(PERU_CASE, {**PERU_CASE, "input": "Where?"})
    assert report["counts"]["unscored"] == {reason: 1}


@pytest.mark.parametrize(
    "error",
    [
        build_rejection("Request too large for gpt-x on tokens per min (TPM): Limit 30000", 429),
        build_rejection("the input length exceeds the context length", 500),
    ],
)
def test_oversized_request_is_not_retried(fake, start_evaluator, error):
    model = fake(lambda body: error if get_prompt(body) == "Huge" else "Lima")
    report = start_evaluator(model)(PERU_CASE, {"input": "Huge", "reference": "Lima"})
    assert (report["counts"]["unscored"], model.calls) == ({"context_overflow": 1}, 2)


def test_oversized_text_does_not_fail_batch(stack, serve):
    error = build_rejection(
        "input (632 tokens) is too large to process. increase the batch size", 500
    )
    server = FakeOpenAI(embedding=lambda body: error if "Huge" in body["input"] else "")
    app = serve(embedders={"e": stack.enter_context(server).build_config()})
    pairs = [{"reference": "a b", "output": text} for text in ("a", "Huge", "b")]
    report = app.evaluate("cases", cases=pairs, scorers=[{"type": "cosine"}], embedder="e")
    assert (report["counts"]["scored"], report["counts"]["unscored"]) == (
        2,
        {"context_overflow": 1},
    )
    assert [body["input"] for body in server.requests].count(["Huge"]) == 1


def test_output_tokens_include_remainder_of_total_tokens(fake, start_evaluator):
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 1025}
    model = fake(FakeReply(raw={"choices": [{"message": {"content": "Lima"}}], "usage": usage}))
    assert start_evaluator(model)(PERU_CASE)["usage"]["output_tokens"] == 1005


@pytest.mark.parametrize(
    "text",
    [
        "[THINK]Perhaps Lima.[/THINK]Arequipa",
        "Perhaps Lima.[/THINK]Arequipa",
        "<|channel|>analysis<|message|>Lima?<|end|><|channel|>final<|message|>Arequipa",
    ],
)
def test_removes_thinking_for_each_tag_format(fake, start_evaluator, text):
    (item,) = start_evaluator(fake(text))(PERU_CASE)["items"]
    assert (item["output"], item["scores"]["contains"]) == ("Arequipa", 0)


def test_reports_version_from_litellm_header(fake, start_evaluator):
    model = fake(
        FakeReply("Lima", version="alias", headers={"x-litellm-model-name": "azure/gpt-x"})
    )
    assert start_evaluator(model)(PERU_CASE)["subject"]["version"] == "azure/gpt-x"
