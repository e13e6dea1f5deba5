import os
import subprocess
import sys

import pytest

from driftgauge.errors import InvalidRequest
from driftgauge.server.config import read_settings


@pytest.fixture
def read_config(tmp_path):
    def write_and_read(text):
        (tmp_path / "config.yaml").write_text(text)
        return read_settings(tmp_path / "config.yaml")

    return write_and_read


def test_variables_fill_values_and_cannot_change_the_structure(read_config, monkeypatch):
    monkeypatch.setenv("NAME", "a: {b} #c")
    monkeypatch.setenv("WIDTH", "7")
    model = read_config(
        "models:\n  m:\n    provider: openai\n    model: ${NAME}\n    max_concurrency: ${WIDTH}"
    ).models["m"]
    assert (model.model, model.max_concurrency) == ("a: {b} #c", 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: {}", "Did you mean 'models'"),
        ("models: {m: {provider: opnai}}", "models.m.provider: Not known. Did you mean 'openai'"),
        ("models: {m: {provider: openai, model: '${UNSET}'}}", "line 1: Set the variable UNSET"),
        ("models: {}\nmodels: {}", "'models' is used 2 times"),
        ("glove_path: absent.txt", "glove_path: There is no file"),
        ("models: [", "line 1"),
    ],
)
def test_invalid_config_error_names_the_cause(read_config, text, message):
    with pytest.raises(InvalidRequest, match=message):
        read_config(text)


def test_non_loopback_host_requires_keys_or_an_opt_out():
    command = [
        sys.executable,
        "-m",
        "driftgauge_client",
        "serve",
        "--host",
        "0.0.0.0",
        "--port",
        "0",
    ]
    refused = subprocess.run(command, capture_output=True, text=True, env=os.environ, timeout=60)
    assert refused.returncode == 2 and "DRIFTGAUGE_API_KEYS" in refused.stderr
