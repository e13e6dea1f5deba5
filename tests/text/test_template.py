"""One placeholder grammar, wherever a template is accepted."""

import random

import pytest

from driftgauge.text.template import PLACEHOLDER, find_placeholder_names, render_template
from driftgauge_client.files import suite as client_template
from tests.support.fake_openai import get_prompt
from tests.support.fake_vertex import FakeApp
from tests.support.trivia_questions import build_sum_questions

SPELLINGS = ["{%s}", "{{%s}}", "{{ %s }}"]


def test_only_named_placeholders_are_replaced_and_only_once():
    rng = random.Random(0)
    others = ["{ ", " }", "{}", "{other}", '{"a": 1}', "\\1", "$0", "é", "\n", "{ input }"]
    names = {spelling % name: name for spelling in SPELLINGS for name in ("input", "text")}
    for _ in range(2000):
        values = {name: "".join(rng.choices([*others, *names], k=3)) for name in ("input", "text")}
        outputs = {
            **{piece: piece for piece in others},
            **{piece: values[name] for piece, name in names.items()},
            **{f"\\{piece}": piece for piece in names},
        }
        pieces = rng.choices([*outputs], k=rng.randrange(8))
        template = "-".join(pieces)
        assert render_template(template, values) == "-".join(outputs[piece] for piece in pieces)
        assert client_template.find_placeholder_names(template) == find_placeholder_names(template)


def test_client_and_service_share_placeholder_pattern():
    assert client_template.PLACEHOLDER == PLACEHOLDER


@pytest.mark.parametrize(
    ("kind", "names", "body"),
    [
        ("cases", ["input"], {"cases": [{"input": "Hello"}], "scorers": [{"type": "json"}]}),
        ("trivia", ["question", "options"], {"questions": build_sum_questions(1)}),
        (
            "iec",
            ["rules", "text"],
            {"points": [{"distinct_words": 5, "repeats": 2, "rules": 1}], "samples": 1},
        ),
        (
            "robustness",
            ["input"],
            {"cases": [{"input": "Hello"}], "kinds": ["format"], "metrics": ["ioo"]},
        ),
    ],
)
def test_every_placeholder_syntax_renders_same_prompts(serve, fake, kind, names, body):
    model = fake("B")
    service, prompts = serve(models={"m": model}), []
    for spelling in SPELLINGS:
        model.requests.clear()
        lines = [f"Part: {spelling % name}" for name in names]
        service.evaluate(kind, model="m", template="\n".join([*lines, "\\{{ x }}"]), **body)
        prompts.append(sorted(map(get_prompt, model.requests)))
    assert prompts[0] == prompts[1] == prompts[2]
    assert all(prompt.endswith("\n{{ x }}") for prompt in prompts[0])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_renders_application_body_url_and_headers(serve, stack, spelling):
    application = stack.enter_context(FakeApp())
    prompt, session_id = spelling % "prompt", spelling % "session_id"
    config = application.build_config(
        url=f"{application.url}/{session_id}",
        headers={"X-Session": f"s-{session_id}"},
        body={
            "question": f"Q: {prompt} \\{prompt}",
            "history": spelling % "history",
            "session": session_id,
        },
    )
    request = {"model": "m", "cases": [{"input": "Hello"}], "scorers": [{"type": "json"}]}
    serve(models={"m": config}).evaluate("cases", **request)
    [body] = application.requests
    assert (body["question"], body["history"]) == (f"Q: Hello {prompt}", [])
    assert application.paths == [f"/ask/{body['session']}"]
    assert application.headers[0]["X-Session"] == f"s-{body['session']}"
