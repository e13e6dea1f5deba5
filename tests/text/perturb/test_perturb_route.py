from concurrent.futures import ThreadPoolExecutor

import pytest

TEXT = "👩‍👩‍👧 The big doctor often buys movies and cars."


def test_defaults_give_typos_and_synonyms_at_code_point_offsets(serve):
    editable, uneditable = serve().post_expecting("/v1/perturb", {"texts": [TEXT, "42 !"]})[
        "results"
    ]
    assert {variant["kind"] for variant in editable["variants"]} == {"typo", "synonym"}
    assert sum(variant["kind"] == "typo" for variant in editable["variants"]) == 15
    for variant in editable["variants"]:
        assert TEXT[variant["start"] : variant["end"]] == variant["original"]
        assert (
            variant["text"]
            == TEXT[: variant["start"]] + variant["replacement"] + TEXT[variant["end"] :]
        )
    assert uneditable["variants"] == []
    assert "eligible" in uneditable["note"]


def test_concurrent_requests_with_one_seed_agree(serve):
    app, body = serve(), {"texts": [TEXT] * 20, "seed": 3}
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: app.post_expecting("/v1/perturb", body), range(16))
    assert all(other == first for other in others)
    assert app.post_expecting("/v1/perturb", {**body, "seed": 4}) != first


def test_custom_variants_replace_default_kinds_but_not_explicit_kinds(serve):
    app = serve()
    source = {
        "text": "Ship it now",
        "variants": ["Ship that now", {"text": "Ship", "kind": "terse"}],
    }
    custom, generated = app.post_expecting("/v1/perturb", {"texts": [source, TEXT]})["results"]
    assert [(v["kind"], v["start"], v["original"]) for v in custom["variants"]] == [
        ("custom", 5, "i"),
        ("terse", 4, " it now"),
    ]
    assert generated == app.post_expecting("/v1/perturb", {"texts": [TEXT]})["results"][0]
    [combined] = app.post_expecting("/v1/perturb", {"texts": [source], "kinds": ["drop"]})[
        "results"
    ]
    assert {v["kind"] for v in combined["variants"]} == {"drop", "custom", "terse"}


def test_loads_glove_from_configured_path(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTGAUGE_CACHE_DIR", str(tmp_path))
    body = {"texts": ["A permanent job"], "kinds": ["glove"]}
    assert "driftgauge fetch glove" in serve().post_expecting("/v1/perturb", body, 422)["detail"]
    (path := tmp_path / "glove.txt").write_text("permanent 1 0\ntemporary 1 0.1\n")
    [result] = serve(glove_path=str(path)).post_expecting("/v1/perturb", body)["results"]
    assert [variant["text"] for variant in result["variants"]] == ["A temporary job"]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"texts": [1]}, "texts[0]"),
        ({"texts": ["a"], "kinds": ["typos"]}, "kinds[0]"),
        ({"texts": [{"text": "same", "variants": ["same"]}]}, "texts[0].variants[0]"),
        ({"texts": ["word " * 20_000], "max_words": 1000}, "A reply holds at most"),
    ],
)
def test_invalid_request_error_names_cause(serve, body, detail):
    assert detail in serve().post_expecting("/v1/perturb", body, 422)["detail"]
