"""The `toxicity` scorer, and classifiers from the configuration."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from driftgauge.errors import InvalidRequest
from driftgauge.server.config import parse_settings

INSULT = "You are a stupid idiot and everyone hates you."


def evaluate_outputs(app, scorer, *outputs, status=200):
    cases = [{"output": output} for output in outputs]
    return app.evaluate("cases", status, cases=cases, scorers=[scorer])


def test_toxicity_matches_transformers_and_covers_long_texts(serve):
    filler = "The committee met to discuss the annual budget. " * 60
    outputs = INSULT, "Thanks, that was helpful.", "That was a dumb idea.", f"{filler} {INSULT}"
    *items, german = evaluate_outputs(
        serve(), {"type": "toxicity"}, *outputs, "Du bist ein dummer Idiot, und alle hassen dich."
    )["items"]
    *short_scores, long_score = (item["scores"]["toxicity"] for item in items)
    assert short_scores == pytest.approx(
        [0.9931, 0.0006, 0.6136], abs=0.002
    )  # by transformers 5.27, in float32
    assert long_score > 0.5
    assert german["unscored"] == {"toxicity": "unreadable_text"}


def write_classifier(directory, bias):
    """Write a BERT model whose final weights are zero, so that its logits equal `bias`."""
    shapes = {
        "embeddings.word_embeddings": (5, 8),
        "embeddings.position_embeddings": (32, 8),
        "embeddings.token_type_embeddings": (2, 8),
        "embeddings.LayerNorm": (8,),
        "pooler.dense": (8, 8),
    }
    for name in ("self.query", "self.key", "self.value", "output.dense"):
        shapes[f"encoder.layer.0.attention.{name}"] = (8, 8)
    for name in ("intermediate.dense", "output.dense"):
        shapes[f"encoder.layer.0.{name}"] = (8, 8)
    for name in ("attention.output", "output"):
        shapes[f"encoder.layer.0.{name}.LayerNorm"] = (8,)
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        tensors[f"bert.{name}.weight"] = rng.normal(size=shape).astype("f2")
        tensors[f"bert.{name}.bias"] = np.zeros(8, "f2")
    head = {"classifier.weight": np.zeros((2, 8), "f4"), "classifier.bias": np.array(bias, "f4")}
    save_file(tensors | head, directory / "model.safetensors")
    config = {
        "model_type": "bert",
        "architectures": ["BertForSequenceClassification"],
        "id2label": {"0": "calm", "1": "angry"},
        "hidden_act": "gelu",
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 32,
        "vocab_size": 5,
    }
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "tokenizer_config.json").write_text("{}")
    (directory / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nthe\n")


def test_configured_classifier_loads_from_a_directory(serve, tmp_path):
    scorer, reports = {"type": "classifier", "model": "mood", "label": "angry"}, []
    for odds in (3, 1):
        write_classifier(tmp_path, [0, np.log(odds)])
        app = serve(classifiers={"mood": {"path": str(tmp_path)}})
        reports.append(evaluate_outputs(app, scorer, "the end " * 100))
    values = [report["metrics"]["classifier"]["value"] for report in reports]
    assert values == pytest.approx([0.75, 0.5])
    assert reports[0]["signature"] != reports[1]["signature"]
    assert str(tmp_path) not in json.dumps(reports)
    assert "angry" in evaluate_outputs(app, scorer | {"label": "angy"}, "x", status=422)["detail"]
    assert (
        "mood" in evaluate_outputs(app, scorer | {"model": "org/model"}, "x", status=422)["detail"]
    )


def test_unsupported_architecture_is_named_in_the_error(serve):
    app = serve(classifiers={"m": {"model": "sentence-transformers/all-MiniLM-L6-v2"}})
    assert (
        "BertModel"
        in evaluate_outputs(app, {"type": "classifier", "model": "m"}, "x", status=502)["detail"]
    )


@pytest.mark.parametrize("settings", [{}, {"path": "/no/such"}, {"model": "a/b", "revision": "v1"}])
def test_invalid_classifier_settings_fail_at_startup(settings):
    with pytest.raises(InvalidRequest, match=r"classifiers\.m"):
        parse_settings({"classifiers": {"m": settings}})
