"""The provider plugin example in docs/plugins.md."""

import os
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


def test_an_installed_provider_is_configured_and_called(gunicorn, tmp_path):
    (source,) = re.findall(r"^```py\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "echo.py").write_text(source)
    (installed := tmp_path / "echo-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: echo\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[driftgauge.providers]\necho = echo:Echo\n")
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.getenv("PYTHONPATH")])])
    server = gunicorn(models={"m": {"provider": "echo", "times": 2}}, env={"PYTHONPATH": path})
    cases = [{"input": "ha", "reference": "haha"}]
    report = server.evaluate("cases", model="m", cases=cases, scorers=[{"type": "contains"}])
    assert report["metrics"]["contains"]["value"] == 1
