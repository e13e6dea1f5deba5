"""`driftgauge init` and `driftgauge import`, which write the files of a new suite."""

import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import orjson
import yaml

from driftgauge_client import terminal
from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.filesystem import write_output
from driftgauge_client.files.promptfoo.conversion import Conversion
from driftgauge_client.files.text_file import check_size_and_wrap_read_errors
from driftgauge_client.formatting import escape_unprintable, format_count
from driftgauge_client.types import Json

STARTER_FILES = ("suite.yaml", "cases.jsonl", "driftgauge.yaml")
MAX_LOCATIONS_SHOWN = 5


def write_starter_suite(directory: Path) -> int:
    """Copy `STARTER_FILES` to `directory`, and return the exit code."""
    starter = files(__package__) / "starter"
    _write_new_files({directory / name: (starter / name).read_bytes() for name in STARTER_FILES})
    suite, config = (
        shlex.quote(str(directory / name)) for name in ("suite.yaml", "driftgauge.yaml")
    )
    terminal.print_stdout(
        "Run it as it is. It scores recorded answers, and needs no key:\n\n"
        f"  driftgauge run {suite} --config {config}\n\n"
        f"Then test your own application: put its address in {config}, and remove the # before\n"
        f"`model` and `outputs` in {suite}."
    )
    return 0


def import_promptfoo(file: Path, suite_path: Path) -> int:
    """Convert the promptfoo `file` to the suite `out` and its case files. Return the exit code.

    Raises:
        InvalidRequest: `file` is invalid, or an output file exists.
    """
    with check_size_and_wrap_read_errors(file):
        try:
            conversion = Conversion(file)
        except (AttributeError, TypeError) as error:
            raise InvalidRequest(f"{file}: A setting has an invalid type: {error}.") from error
    case_files = _replace_cases_with_files(conversion.evaluations, suite_path)
    _write_new_files({suite_path: _render_suite(conversion), **case_files})
    _print_import_summary(conversion, suite_path)
    return 0


def _replace_cases_with_files(
    evaluations: Mapping[str, Json], suite_path: Path
) -> dict[Path, bytes]:
    """Replace each request's `cases` with a file name, and return the contents of those files."""
    paths_by_content: dict[bytes, Path] = {}  # evaluations with the same cases share a file
    for name, request in evaluations.items():
        content = b"".join(orjson.dumps(case) + b"\n" for case in request["cases"])
        path = suite_path.with_name(
            f"{suite_path.stem}-{name if paths_by_content else 'cases'}.jsonl"
        )
        request["cases"] = paths_by_content.setdefault(content, path).name
    return {path: content for content, path in paths_by_content.items()}


def _render_suite(conversion: Conversion) -> bytes:
    """Return the suite as YAML, with a header comment that lists the unsupported features."""
    source = conversion.source
    header = [f"Imported from {source.path.name}. {conversion.config.get('description', '')}"]
    if source.unsupported:
        header.append("Not carried over:")
    for description, locations in source.unsupported.items():
        header.append(f"- {description} ({'; '.join(dict.fromkeys(locations))})")
    comments = "".join(f"# {escape_unprintable(line).strip()}\n" for line in header)
    # The round trip removes str subclasses and shared objects, which YAML would tag or alias.
    evaluations = orjson.loads(orjson.dumps(conversion.evaluations))
    body = yaml.dump(
        {"evaluations": evaluations}, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    return (comments + body).encode()


def _print_import_summary(conversion: Conversion, suite_path: Path) -> None:
    cases = format_count(len(conversion.cases), "case")
    prompts = format_count(len(conversion.evaluations), "prompt")
    unsupported = conversion.source.unsupported
    terminal.print_stdout(f"{cases} for {prompts}.")
    terminal.print_stdout("Not carried over:" if unsupported else "Everything was carried over.")
    for description, locations in unsupported.items():
        listed = list(dict.fromkeys(locations))
        if (hidden_count := len(listed) - MAX_LOCATIONS_SHOWN) > 0:
            listed[MAX_LOCATIONS_SHOWN:] = [f"and {hidden_count:,} more"]
        terminal.print_stdout(f"  {description} ({'; '.join(listed)})")
    terminal.print_stdout(f"Check it with: driftgauge run {shlex.quote(str(suite_path))} --dry-run")


def _write_new_files(contents: Mapping[Path, bytes]) -> None:
    for path in contents:
        if path.exists() or path.is_symlink():
            raise InvalidRequest(f"{path} exists already, so nothing was written.")
    for path, content in contents.items():
        try:
            write_output(path, content)
        except OSError as error:
            raise InvalidRequest(f"{path}: {error.strerror}.") from error
    terminal.print_stdout(f"Wrote {', '.join(map(str, contents))}.")
