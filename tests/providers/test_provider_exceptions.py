"""A provider plugin that raises, or returns an invalid value, leaves only that item unscored."""

import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from driftgauge.providers.base import ChatProvider, Embedder, RemoteEmbedder
from driftgauge.providers.types import Embedded, Reply
from tests.support.servers import Gunicorn

KEY = "unconfigured-key-91f3c2"
ERROR_SCENARIOS = {
    "connection": (ConnectionError(KEY), "connection"),
    "timeout": (TimeoutError(KEY), "timeout"),
    "key": (KeyError(KEY), "provider_error"),
    "group": (ExceptionGroup(KEY, [ValueError(KEY)]), "provider_error"),
    "exit": (SystemExit(KEY), "provider_error"),
    "cancel": (asyncio.CancelledError(KEY), "provider_error"),
    "none": (None, "bad_reply"),
    "no text": (Reply(None), "bad_reply"),
    "nan": (Reply("yes", cost_usd=float("nan")), "bad_reply"),
}


class FaultyChat(ChatProvider):
    @dataclass(frozen=True, kw_only=True)
    class Settings(ChatProvider.Settings):
        fail_open: bool = False

    def open(self):
        if self.settings.fail_open:
            raise RuntimeError(KEY)

    async def complete(self, call):
        result, _ = ERROR_SCENARIOS.get(call.messages[-1].text, (Reply("yes"), None))
        if isinstance(result, BaseException):
            raise result
        return result


def compute_vectors(texts):
    if "fault" in texts:
        raise RuntimeError(KEY)
    return [np.array([1, 0], dtype=np.float32) for text in texts if text != "missing"]


class FaultyRemoteEmbedder(RemoteEmbedder):
    async def embed_batch(self, texts):
        return Embedded(compute_vectors(texts))


class FaultyEmbedder(Embedder):
    async def embed(self, texts, owner=None):
        return compute_vectors(texts)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A service with this module's providers installed as plugins."""
    directory = tmp_path_factory.mktemp("plugins")
    (metadata := directory / "faulty-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    plugins = {"chat": FaultyChat, "remote": FaultyRemoteEmbedder, "inline": FaultyEmbedder}
    entries = [f"{name} = {__name__}:{plugin.__name__}" for name, plugin in plugins.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[driftgauge.providers]", *entries]))
    paths = [str(directory), str(Path(__file__).parents[2]), os.getenv("PYTHONPATH", "")]
    config = {
        "models": {
            "m": {"provider": "chat", "max_retries": 1},
            "unopenable": {"provider": "chat", "fail_open": True},
        },
        "embedders": {name: {"provider": name, "max_retries": 0} for name in ("remote", "inline")},
    }
    with Gunicorn(config, env={"PYTHONPATH": os.pathsep.join(paths)}) as server:
        yield server


def evaluate_prompts(app, prompts, model="m", **options):
    cases = [{"id": prompt, "input": prompt, "reference": "yes"} for prompt in prompts]
    return app.evaluate("cases", model=model, cases=cases, scorers=[{"type": "exact"}], **options)


@pytest.mark.parametrize("fault", ERROR_SCENARIOS)
def test_chat_plugin_error_leaves_one_item_unscored(app, fault):
    report = evaluate_prompts(app, ["first", fault, "last"])
    assert (report["counts"]["scored"], report["counts"]["unscored"]) == (
        2,
        {ERROR_SCENARIOS[fault][1]: 1},
    )
    assert KEY not in json.dumps([report, app.read_logs()])


def test_a_plugin_that_cannot_open_is_an_upstream_failure(app):
    detail = evaluate_prompts(app, ["first"], "unopenable", status=502)["detail"]
    assert "RuntimeError" in detail and KEY not in json.dumps([detail, app.read_logs()])


@pytest.mark.parametrize("output", ["fault", "missing"])
@pytest.mark.parametrize("embedder", ["remote", "inline"])
def test_embedder_plugin_error_leaves_one_item_unscored(app, embedder, output):
    cases = [{"input": text, "output": text, "reference": "yes"} for text in ("a", output, "b")]
    scorers = [{"type": "cosine"}]
    report = app.evaluate("cases", embedder=embedder, cases=cases, scorers=scorers)
    assert [bool(item["unscored"]) for item in report["items"]] == [False, True, False]
    assert KEY not in json.dumps([report, app.read_logs()])


@pytest.mark.parametrize("embedder", ["remote", "inline"])
def test_exception_for_one_text_does_not_fail_batch(app, embedder):
    pairs = [{"reference": "yes", "candidate": text} for text in ("a", "fault", "b")]
    body = {"pairs": pairs, "metrics": ["cosine"], "embedder": embedder}
    results = app.post_expecting("/v1/similarity", body)["results"]
    assert [result["cosine"] for result in results] == [1, None, 1]
    assert KEY not in json.dumps([results, app.read_logs()])
