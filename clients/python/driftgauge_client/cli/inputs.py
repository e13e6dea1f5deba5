"""The files that a command reads, which no output may replace."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.filesystem import is_same_file
from driftgauge_client.files.parsing import YamlDocument
from driftgauge_client.files.suite import SuiteEntry
from driftgauge_client.files.text_file import TextFile
from driftgauge_client.library.python_scorers import find_python_scorers

FILE_NAME = re.compile(r"""[^\s"':,{}\[\]]+""")
VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass
class Inputs:
    """The input paths of a command. `is_complete` is false until all have been discovered."""

    paths: list[Path] = field(default_factory=list)
    is_complete: bool = False

    def add_paths(self, *paths: Path | None) -> None:
        """Add each of `paths` that is not None."""
        self.paths += filter(None, paths)

    def add_configuration_files(self, config: Path | None) -> None:
        """Add `config`, DRIFTGAUGE_CONFIG, and the files that each of them references."""
        from_environment = os.environ.get("DRIFTGAUGE_CONFIG")
        for path in filter(None, [config, Path(from_environment) if from_environment else None]):
            self.add_paths(path)
            if not path.is_file():  # reading a pipe here would leave nothing for the service
                continue
            try:
                self.add_paths(*_find_configured_files(path))
            except InvalidRequest:
                self._add_file_tokens_as_paths(path)

    def add_suite_files(self, evaluations: Iterable[SuiteEntry]) -> None:
        """Add the data, prompt and scorer files of `evaluations`."""
        for evaluation in evaluations:
            self.add_paths(*evaluation.files, *_find_python_scorer_files(evaluation))

    def add_yaml_tokens_as_paths(self) -> None:
        """Add every token of each YAML input as a possible path, for a suite that did not load."""
        for path in [
            candidate for candidate in self.paths if candidate.suffix in (".yaml", ".yml")
        ]:
            self._add_file_tokens_as_paths(path)

    def _add_file_tokens_as_paths(self, path: Path) -> None:
        with suppress(InvalidRequest):
            words = set(FILE_NAME.findall(TextFile(path).read()))
            self.add_paths(*(path.parent / word for word in words))

    def __contains__(self, path: Path) -> bool:
        """Return whether `path` is an input, or any Python source, which a scorer could import."""
        if path.is_file() and path.resolve().suffix == ".py":
            return True
        return any(is_same_file(path, candidate) for candidate in self.paths)


def _find_configured_files(config: Path) -> Iterator[Path]:
    """Yield the files that the configuration names, and those in the directories that it names."""
    for value in _find_path_values(YamlDocument(TextFile(config)).tree):
        expanded = VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), value)
        path = config.parent / os.path.expanduser(expanded)  # noqa: PTH111 - it never raises
        yield path
        yield from (child for child in path.glob("*") if child.suffix != ".partial")


def _find_path_values(config: object) -> Iterator[str]:
    """Yield `glove_path`, and the `path` of each classifier and of each monitor's `capture`."""
    sections = _as_mapping(config)
    classifiers = _as_mapping(sections.get("classifiers")).values()
    monitors = _as_mapping(sections.get("monitors")).values()
    captures = (_as_mapping(monitor).get("capture") for monitor in monitors)
    paths = [_as_mapping(settings).get("path") for settings in (*classifiers, *captures)]
    return (path for path in (sections.get("glove_path"), *paths) if path and isinstance(path, str))


def _as_mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _find_python_scorer_files(evaluation: SuiteEntry) -> Iterator[Path]:
    for _, scorer in find_python_scorers(evaluation.request):
        module = str(scorer.get("function")).rpartition(":")[0]
        path = Path(module if module.endswith(".py") else f"{module.replace('.', '/')}.py")
        yield from (path, *path.parent.glob("*.py"))
