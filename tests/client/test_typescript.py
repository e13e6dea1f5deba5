"""The TypeScript example, with types generated from the OpenAPI document."""

import os
import shutil
import subprocess
from pathlib import Path

from driftgauge.server.api.openapi import build_openapi_yaml
from driftgauge.server.api.routes import ROUTES
from tests.support.servers import require_program

EXAMPLE = Path(__file__).parents[2] / "clients/typescript"


def test_generated_client_type_checks_and_calls_service(gunicorn, tmp_path):
    npm, directory = require_program("npm"), tmp_path / "clients/typescript"
    shutil.copytree(EXAMPLE, directory, ignore=shutil.ignore_patterns("node_modules", "build"))
    (tmp_path / "openapi.yaml").write_text(build_openapi_yaml(ROUTES))
    env = {**os.environ, "DRIFTGAUGE_URL": gunicorn().url}
    for command in (["install", "--no-audit", "--no-fund"], ["run", "check"]):
        result = subprocess.run(
            [npm, *command], cwd=directory, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
    assert "below the minimum of 0.9" in result.stdout
