import copy
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from openapi_spec_validator import validate

from driftgauge.server.api.openapi import build_openapi_yaml
from driftgauge.server.api.routes import ROUTES
from tests.support.servers import find_free_port

FILE = Path(__file__).parents[2] / "openapi.yaml"
SPEC = yaml.safe_load(build_openapi_yaml(ROUTES))
POSTS = {path: methods["post"] for path, methods in SPEC["paths"].items() if "post" in methods}
NAMES = {"model": "local", "judge": "local", "embedder": "builtin", "monitor": "support"}
MONITORS = {"support": {"labels": ["prompt_version"], "scorers": [{"type": "length", "max": 500}]}}


def test_openapi_file_is_current_and_valid():
    assert FILE.read_text() == build_openapi_yaml(ROUTES), "run `make openapi`"
    validate(SPEC)


@pytest.mark.parametrize("path", POSTS)
def test_example_request_succeeds_and_reply_matches_schema(serve, path):
    request = POSTS[path]["requestBody"]["content"]["application/json"]
    app = serve(monitors=MONITORS, prometheus_url=f"http://127.0.0.1:{find_free_port()}")
    reply = app.post(path, json=request["example"])
    # Without scores, a canary's hooks neither promote nor roll back.
    assert reply.status_code == (412 if path.startswith("/v1/canary/") else 200), reply.text
    documented = POSTS[path]["responses"]["200"]["content"][reply.mimetype]["schema"]
    reply_body = reply.json if reply.is_json else ""
    for schema, value in (request["schema"], request["example"]), (documented, reply_body):
        jsonschema.validate(value, {**schema, "components": SPEC["components"]})


def test_operations_are_grouped_and_their_sample_replies_fit_their_schemas():
    for path, methods in SPEC["paths"].items():
        for operation in methods.values():
            [tag], [reply, *_] = (
                operation["tags"],
                operation["responses"]["200"]["content"].values(),
            )
            if tag in ("Evaluations", "Reports", "Tools"):
                assert "example" in reply, f"{path}: run `python -m scripts.record_replies`"
                schema = {**reply["schema"], "components": SPEC["components"]}
                jsonschema.validate(reply["example"], schema)


def test_generated_requests_get_no_5xx_and_no_reply_outside_the_schema(gunicorn, fake, tmp_path):
    """Names are restricted to configured ones, so that requests pass the name lookup."""
    spec = copy.deepcopy(SPEC)
    for schema in spec["components"]["schemas"].values():
        for field in NAMES.keys() & schema.get("properties", {}):
            if "minLength" in schema["properties"][field]:  # only a request's names have bounds
                schema["properties"][field] = {"type": "string", "enum": [NAMES[field]]}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    model = fake("A").build_config()
    server = gunicorn(
        models={"local": model},
        embedders={"builtin": model},
        monitors=MONITORS,
        limits={"max_calls": 300},
    )
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    options = ["--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", "spec.json", "--url", server.url]
    process = subprocess.run(
        [*command, "--checks", checks, *options, "--suppress-health-check", "all"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout[-8000:] + process.stderr[-2000:]
