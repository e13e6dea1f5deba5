"""YAML and JSON parsers that preserve unquoted scalars and track line numbers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import yaml

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.scalars import UnquotedScalar
from driftgauge_client.files.text_file import CHUNK_SIZE, MAX_ROWS, ROW_LIMIT_MESSAGE, TextFile
from driftgauge_client.types import Json

MAX_DEPTH = 64
MAX_ALIAS_EXPANSION = 64 * 2**20  # characters that aliases may add to a file
MAX_ROW_DEPTH = 2  # rows are top-level values, or in an array, or in an array in a wrapper object

BRACKET = re.compile(r"[][{}]")
NOT_SPACE = re.compile(r"\S")
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def iter_json_values(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Yield the line number and value of each top-level value in a JSON or JSON Lines file.

    Raises:
        InvalidRequest: The JSON is invalid, has a duplicate key, or exceeds `MAX_ROWS`.
    """
    _check_json_row_count(file)
    path, text = file.path, file.read()
    decoder = json.JSONDecoder(
        parse_int=UnquotedScalar,
        parse_float=UnquotedScalar,
        parse_constant=_parse_nan_as_none,
        object_pairs_hook=_build_dict_with_unique_keys,
    )
    line, start, end = 1, 0, 0
    while match := NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            near = text[error.pos : error.pos + 20].partition("\n")[0]
            message = f"Not valid JSON: {error.msg}, near {near!r}."
            raise InvalidRequest(f"{path}:{error.lineno}: {message}") from error
        except ValueError as error:
            raise InvalidRequest(f"{path}:{line}: {error}") from error
        yield line, value


def _check_json_row_count(file: TextFile) -> None:
    """Enforce MAX_ROWS in constant memory, since the JSON decoder cannot stream an array."""
    depth = 0
    object_counts = Counter[int]()  # of the open container at each depth
    with file.open() as stream:
        for bracket in _scan_brackets(stream):
            if bracket == "{" and depth <= MAX_ROW_DEPTH:
                object_counts[depth] += 1
                if object_counts[depth] > MAX_ROWS:
                    raise file.build_error(ROW_LIMIT_MESSAGE)
            if bracket in "[{":
                depth += 1
            elif depth:
                object_counts.pop(depth, None)
                depth -= 1


def _scan_brackets(stream: TextIO) -> Iterator[str]:
    """Yield the brackets and braces of the JSON in `stream` that are outside strings."""
    in_string, pending_escape = False, ""
    while chunk := stream.read(CHUNK_SIZE):
        chunk = (pending_escape + chunk).replace("\\\\", "").replace('\\"', "")
        pending_escape = "\\" if chunk.endswith("\\") else ""
        segments = chunk.split('"')
        yield from BRACKET.findall("".join(segments[in_string::2]))
        in_string ^= len(segments) % 2 == 0


def _parse_nan_as_none(name: str) -> None:
    """Parse NaN, which pandas writes for a missing value, as None. Reject infinities."""
    if name != "NaN":
        raise ValueError(f"{name} is not a JSON value.")


def _build_dict_with_unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"The key {key!r} is given twice in one object.")
        result[key] = value
    return result


class YamlDocument:
    """A parsed YAML file. In its `tree`, each plain scalar is an `UnquotedScalar`.

    Raises:
        InvalidRequest: The YAML is invalid, has a tag or duplicate key, or exceeds a limit.
    """

    def __init__(self, file: TextFile) -> None:
        self.path = path = file.path
        try:
            with file.open() as stream:
                self._check_structure_limits(stream)
            with file.open() as stream:
                self.root = yaml.compose(stream, LOADER)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            message = f"Not valid YAML: {error.problem}. {_get_syntax_hint(file.read(), line)}"
            raise InvalidRequest(f"{path}:{line + 1}: {message}") from error
        except yaml.YAMLError as error:
            raise InvalidRequest(
                f"{path}: Not valid YAML: {str(error).splitlines()[0]}."
            ) from error
        self.tree = self._build_tree(self.root) if self.root else None

    def get_location(self, *steps: str | int) -> str:
        """Return `file:line` of the value at the path `steps`, or of its nearest ancestor."""
        node, line = self.root, 0
        for step in steps:
            if isinstance(node, yaml.MappingNode) and step in (
                entries := self._get_merged_mapping_entries(node)
            ):
                key, node = entries[str(step)]
                line = key.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[int(step)]
                line = node.start_mark.line
            else:
                break
        return f"{self.path}:{line + 1}"

    def _check_structure_limits(self, stream: TextIO) -> None:
        """Enforce the limits on depth, row count and alias expansion before building nodes."""
        size = alias_expansion = 0
        sizes_by_anchor: dict[str | None, int] = {}
        open_collections: list[tuple[str | None, int]] = []
        row_counts = [0]  # of mappings and aliases, in each open collection
        for event in yaml.parse(stream, LOADER):
            if isinstance(event, yaml.MappingStartEvent | yaml.AliasEvent):
                row_counts[-1] += 1
                if row_counts[-1] > MAX_ROWS:
                    raise self._build_error(event, ROW_LIMIT_MESSAGE)
            if isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event.anchor, size))
                row_counts.append(0)
                size += 32
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start_size = open_collections.pop()
                row_counts.pop()
                sizes_by_anchor[anchor] = size - start_size
            elif isinstance(event, yaml.ScalarEvent):
                sizes_by_anchor[event.anchor] = len(event.value) + 32
                size += sizes_by_anchor[event.anchor]
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in sizes_by_anchor:
                    message = (
                        f"No &{event.anchor} ends before this. Quote a text that starts with *."
                    )
                    raise self._build_error(event, message)
                size += sizes_by_anchor[event.anchor]
                alias_expansion += sizes_by_anchor[event.anchor]
            if len(open_collections) > MAX_DEPTH:
                raise self._build_error(event, f"Nested more than {MAX_DEPTH} levels deep.")
            if alias_expansion > MAX_ALIAS_EXPANSION:
                raise self._build_error(
                    event, f"Aliases repeat more than {MAX_ALIAS_EXPANSION >> 20} MB."
                )

    def _build_tree(self, node: yaml.Node) -> Any:
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self._build_error(
                node, f"The tag {node.tag} is not read. Quote a text that starts with !."
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else UnquotedScalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._build_tree(entry) for entry in node.value]
        return {
            name: self._build_tree(value)
            for name, (_, value) in self._get_merged_mapping_entries(node).items()
        }

    def _get_merged_mapping_entries(
        self, node: yaml.Node
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Return a mapping's key and value nodes by name, including those merged by `<<`."""
        if not isinstance(node, yaml.MappingNode):
            raise self._build_error(node, "`<<` merges only mappings.")
        entries: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._build_error(
                    key, "A key must be a name. Quote a text that starts with {."
                )
            if key.value in entries:
                raise self._build_error(key, f"The key {key.value!r} is given twice.")
            entries[key.value] = key, value
        if "<<" in entries:
            _, merged = entries.pop("<<")
            for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                entries = self._get_merged_mapping_entries(source) | entries
        return entries

    def _build_error(self, element: Any, message: str) -> InvalidRequest:
        return InvalidRequest(f"{self.path}:{element.start_mark.line + 1}: {message}")


def _get_syntax_hint(text: str, line: int) -> str:
    """Return a hint about invisible characters at or above `line`, or else quote the line."""
    *before, source = text.split("\n")[max(line - 1, 0) : line + 1] or [""]
    if "\t" in source:
        return "Indent with spaces, not tabs."
    if "\xa0" in "".join([*before, source]):
        return "There is a no-break space in this line or the one above."
    return f"In {source.strip()[:60]!r}."
