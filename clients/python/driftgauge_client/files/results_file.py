"""The JSON file of results that `--out` writes, and `--baseline` and `--resume` read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.filesystem import write_output
from driftgauge_client.types import Report

FORMAT_VERSION = 1
UNNAMED = ""  # the name of a single report that was saved directly from the HTTP API


@dataclass(frozen=True)
class SavedResults:
    """The reports of a results file, and the error of each unfinished evaluation, by name."""

    reports: dict[str, Report] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


def load_reports(path: str | Path) -> dict[str, Report]:
    """Return the reports in the results file at `path`, by name.

    A file that contains a single report gives it the name "".

    Raises:
        InvalidRequest: The file is unreadable or is not a results file.
    """
    return load_results(Path(path)).reports


def load_results(path: Path) -> SavedResults:
    """Return the reports and errors at `path`. Raises InvalidRequest like `load_reports`."""
    try:
        document = json.loads(
            path.read_text(encoding="utf-8-sig")
        )  # orjson crashes if memory is low
    except MemoryError as error:
        raise InvalidRequest(f"{path}: Not enough memory to read it.") from error
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{path}: Not valid JSON: {error}.") from error
    match document:
        case {"format": int(format)} if format > FORMAT_VERSION:
            raise InvalidRequest(f"{path}: A later driftgauge wrote this. Upgrade to read it.")
        case {"reports": dict(reports)} if all(map(_is_report, reports.values())):
            return SavedResults(
                reports, document["errors"] if isinstance(document.get("errors"), dict) else {}
            )
        case _ if _is_report(document):
            return SavedResults({UNNAMED: document})
    raise InvalidRequest(f"{path}: Not a saved report. Write one with `driftgauge run --out`.")


def _is_report(value: Any) -> bool:
    match value:
        case {"kind": str(), "signature": str(), "items": list(items)}:
            return all(isinstance(item, dict) and isinstance(item.get("id"), str) for item in items)
    return False


def save_reports(
    path: str | Path, reports: Mapping[str, Report], errors: Mapping[str, str] | None = None
) -> None:
    """Write `reports`, keyed by evaluation name, to a results file at `path`, atomically.

    `errors` has the error message of each evaluation that did not finish.
    """
    document = {
        "format": FORMAT_VERSION,
        "reports": dict(reports),
        **({"errors": errors} if errors else {}),
    }
    write_output(
        Path(path), orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    )
