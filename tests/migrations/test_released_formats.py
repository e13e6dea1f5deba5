"""Reports that earlier releases saved still open. Never regenerate them: add a migration."""

import json
from pathlib import Path

import pytest

from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.gates.saved_reports import ReportSchema
from driftgauge.serialization.records import to_json_value
from driftgauge_client import load_reports

REPORTS_DIRECTORY = Path(__file__).parents[1] / "reports"
SAVED = load_reports(REPORTS_DIRECTORY / "format-1.json") | {
    f"0.2.0-{path.stem}": json.loads(path.read_text())["report"]
    for path in sorted(REPORTS_DIRECTORY.glob("released/0.2.0/*.json"))
}


def find_lost_paths(saved, loaded, path=""):
    """Yield the paths of saved values that are missing or changed. Empty values may be omitted."""
    if isinstance(saved, dict) and isinstance(loaded, dict):
        for key, value in saved.items():
            if key in loaded or value not in (None, [], {}):
                yield from find_lost_paths(value, loaded.get(key), f"{path}.{key}")
    elif isinstance(saved, list) and isinstance(loaded, list) and len(saved) == len(loaded):
        for index, pair in enumerate(zip(saved, loaded, strict=True)):
            yield from find_lost_paths(*pair, f"{path}[{index}]")
    elif saved != loaded:
        yield path


@pytest.mark.parametrize("kind", SAVED)
def test_released_report_loads_without_data_loss(serve, kind):
    app, report = serve(), SAVED[kind]
    assert report["kind"] in EVALUATION_KINDS
    assert not [*find_lost_paths(report, to_json_value(ReportSchema().load(report)))]
    for format in ("html", "markdown", "junit"):
        document = app.post(f"/v1/reports/{format}", json={"reports": {kind: report}})
        assert document.status_code == 200 and next(iter(report["metrics"])) in document.text
    comparison = app.post_expecting("/v1/compare", {"baseline": report, "candidate": report})[
        "comparison"
    ]
    assert comparison["worse"]["total"] == 0 and comparison["metrics"]
