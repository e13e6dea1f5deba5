"""Reading of the prompts and tests in promptfoo's files."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.parsing import YamlDocument, iter_json_values
from driftgauge_client.files.promptfoo.cells import parse_assertion_cell
from driftgauge_client.files.promptfoo.javascript import (
    WHITESPACE,
    UnsupportedFeatureError,
    resolve_js_yaml_scalars,
    to_javascript_json,
)
from driftgauge_client.files.text_file import MAX_BYTES, TextFile

TABLE_SUFFIXES = (".csv", ".tsv")
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")
STRUCTURED_SUFFIXES = (*DOCUMENT_SUFFIXES, ".jsonl")
TEXT_SUFFIXES = (".txt", ".md", ".j2")
PROMPT_SERVICES = ("exec:", "portkey://", "langfuse://", "helicone://")
PROMPT_PATH = re.compile(r"file://.*|\S+\.\w{2,5}(:\w+)?|\S+/\*+|[\w ./-]+\.(txt|md|j2|json|ya?ml)")
YAML_1_1_LINE_BREAK = re.compile(r"\x85| [\u2028\u2029]|[\u2028\u2029] ")
PROMPT_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)  # between the prompts of one file


@dataclass(frozen=True, slots=True)
class ImportedPrompt:
    label: str
    text: str


@dataclass
class PromptfooSource:
    """The promptfoo configuration or CSV of tests at `path`.

    `unsupported` maps the description of each unconverted feature to its locations.
    """

    path: Path
    unsupported: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_table = self.path.suffix.lower() in TABLE_SUFFIXES
        tree = {"tests": self.path.name} if is_table else load_structured_file(self.path)
        tree = {"tests": tree} if isinstance(tree, list) else tree
        if not isinstance(tree, dict) or not tree.keys() & {"prompts", "tests"}:
            raise InvalidRequest(
                f"{self.path}: Not a promptfoo file: it has no `prompts` or `tests`."
            )
        self.config: Mapping[str, Any] = tree

    def record_unsupported(self, location: str, description: str) -> None:
        """Record that the feature `description` at `location` is not converted."""
        self.unsupported.setdefault(description, []).append(location)

    def record_unknown_keys(
        self, location: str, tree: Mapping[str, Any], supported: Collection[str]
    ) -> None:
        """Record each key of `tree` that is not in `supported` as unsupported."""
        for key in tree:
            if key not in supported:
                self.record_unsupported(location, f"The setting `{key}`.")

    def iter_prompts(self) -> Iterator[ImportedPrompt]:
        """Yield the configuration's prompts, reading any files that they reference."""
        declared = self.config.get("prompts") or []
        if isinstance(declared, dict):
            declared = [{"id": path, "label": label} for path, label in declared.items()]
        for index, entry in enumerate(ensure_list(declared)):
            location, label = f"prompts[{index}]", ""
            if isinstance(entry, dict):
                self.record_unknown_keys(location, entry, ("id", "raw", "label"))
                label = str(entry.get("label") or "")
                entry = entry.get("raw") or entry.get("id")
            if not isinstance(entry, str):
                self.record_unsupported(location, "A prompt that is not a string.")
            elif entry.startswith(PROMPT_SERVICES):
                self.record_unsupported(location, "A prompt that a program or a service supplies.")
            elif PROMPT_PATH.fullmatch(entry):
                for path in self.find_files(location, entry, (*TEXT_SUFFIXES, *DOCUMENT_SUFFIXES)):
                    yield from self._read_prompt_file(location, path, label)
            else:
                yield ImportedPrompt(label, entry)

    def iter_tests(
        self, declared: Any, location: str = "tests"
    ) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Yield the location and definition of each test in `declared`, following file paths."""
        for index, entry in enumerate(ensure_list(declared)):
            entry_location = f"{location}[{index}]" if isinstance(declared, list) else location
            if isinstance(entry := self.resolve_local_json_ref(entry), dict):
                yield entry_location, entry
                continue
            for path in self.find_files(
                entry_location, str(entry), (*TABLE_SUFFIXES, *STRUCTURED_SUFFIXES)
            ):
                if path.suffix.lower() in TABLE_SUFFIXES:
                    yield from self._read_csv_tests(path)
                else:
                    yield from self.iter_tests(
                        self._inline_file_references(load_structured_file(path)), path.name
                    )

    def _inline_file_references(self, tree: Any) -> Any:
        """Replace `file://` references outside `vars` with their untrimmed content."""
        if isinstance(tree, list):
            return [self._inline_file_references(entry) for entry in tree]
        if isinstance(tree, dict):
            return {
                k: v if k == "vars" else self._inline_file_references(v) for k, v in tree.items()
            }
        if isinstance(tree, str) and tree.startswith("file://"):
            path = self.path.parent / tree.removeprefix("file://")
            if path.suffix in (*TEXT_SUFFIXES, *DOCUMENT_SUFFIXES) and path.is_file():
                return (
                    TextFile(path).read()
                    if path.suffix in TEXT_SUFFIXES
                    else load_structured_file(path)
                )
        return tree

    def resolve_local_json_ref(self, entry: Any) -> Any:
        """Return the target of the local `$ref` in `entry`, or `entry` if it has none."""
        match entry:
            case {"$ref": str(pointer), **siblings} if pointer.startswith("#/"):
                target: Any = self.config
                for step in pointer[2:].split("/"):
                    target = target.get(step) if isinstance(target, dict) else None
                return {**target, **siblings} if isinstance(target, dict) else entry
        return entry

    def find_files(self, location: str, path_or_glob: str, suffixes: Collection[str]) -> list[Path]:
        """Return the files that the path or glob `name` matches.

        A URL, or a suffix that is not in `suffixes`, is recorded as unsupported and matches none.

        Raises:
            InvalidRequest: A supported `name` matches no file.
        """
        path = self.path.parent / path_or_glob.removeprefix("file://")
        if path.suffix.lower() not in suffixes or "://" in path_or_glob.removeprefix("file://"):
            self.record_unsupported(
                location, f"{path_or_glob[:80]} is code, a URL or an unsupported file type."
            )
            return []
        if "*" in path_or_glob:
            paths = sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
        else:
            paths = [path] if path.is_file() else []
        if not paths:
            raise InvalidRequest(f"{self.path}: {location}: No file {path}.")
        return paths

    def _read_prompt_file(self, location: str, path: Path, label: str) -> Iterator[ImportedPrompt]:
        texts = [TextFile(path).read()]
        if path.suffix.lower() == ".txt":
            texts = [text.strip(WHITESPACE) for text in PROMPT_SEPARATOR.split(texts[0])]
        elif path.suffix.lower() in (".yaml", ".yml"):
            try:
                tree = load_structured_file(path)
                if not isinstance(tree, list | dict):
                    raise UnsupportedFeatureError("It is not a list of messages.")
                texts = [to_javascript_json(tree)]
            except InvalidRequest:
                pass  # promptfoo parses it again after rendering
            except UnsupportedFeatureError as reason:
                self.record_unsupported(location, f"The prompt {path.name}. {reason}")
                return
        yield from (ImportedPrompt(label or path.stem, text) for text in texts if text)

    def _read_csv_tests(self, path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
        for number, row in _read_csv(path):
            special = {n[2:]: cell for n, cell in row.items() if n.startswith("__") and cell}
            expected = [special.pop(n) for n in list(special) if n.startswith("expected")]
            metric = {"metric": special.pop("metric")} if "metric" in special else {}
            variables = {name: cell for name, cell in row.items() if not name.startswith("__")}
            checks = [
                parse_assertion_cell(cell) | metric for cell in expected if cell.strip(WHITESPACE)
            ]
            yield f"{path.name}, row {number}", {**special, "vars": variables, "assert": checks}


def _read_csv(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its number. As in promptfoo, whitespace in a cell is significant."""
    text = TextFile(path).read()
    header_line = text.lstrip("\n").partition("\n")[0]
    delimiters = "\t" if path.suffix.lower() == ".tsv" else ",\t;|"
    delimiter = next(
        (candidate for candidate in delimiters if candidate in header_line), delimiters[0]
    )
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    try:
        rows = [(number, cells) for number, cells in enumerate(reader, 1) if cells]
    except csv.Error as error:
        raise InvalidRequest(f"{path}:{reader.line_num}: Not valid CSV: {error}.") from error
    if not rows:
        raise InvalidRequest(f"{path}: The file is empty.")
    names = [name.strip() for name in rows[0][1]]
    if len(set(filter(None, names))) < sum(map(bool, names)):
        raise InvalidRequest(f"{path}: Two columns have the same name.")
    for number, cells in rows[1:]:
        if len(cells) != len(names):
            raise InvalidRequest(
                f"{path}, row {number}: The header has {len(names)} cells, and this row has "
                f"{len(cells)}. Quote a cell that contains {delimiter!r} or a line break."
            )
        yield number, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def ensure_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, an empty list if it is falsy, or else `[value]`."""
    return value if isinstance(value, list) else [value] if value else []


def load_structured_file(path: Path) -> Any:
    """Parse the YAML, JSON or JSON Lines file at `path` with JavaScript's scalar types."""
    if path.suffix.lower() not in (".json", ".jsonl"):
        if match := YAML_1_1_LINE_BREAK.search(TextFile(path).read()):
            code_point = f"{ord(match[0].strip(' ')[0]):04X}"
            raise InvalidRequest(
                f"{path}: U+{code_point} is a line break in YAML 1.1, and a character in "
                f"promptfoo's YAML 1.2. Write it as \\u{code_point} in a double-quoted string."
            )
        return resolve_js_yaml_scalars(YamlDocument(TextFile(path)).tree)
    values = [resolve_js_yaml_scalars(value) for _, value in iter_json_values(TextFile(path))]
    return values[0] if len(values) == 1 else values
