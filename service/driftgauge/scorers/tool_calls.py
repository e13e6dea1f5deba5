"""The `tool_calls` scorer, which compares an agent's tool calls with the expected ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, override

from marshmallow import ValidationError, fields

from driftgauge.core.case import Case, Response
from driftgauge.core.message import ToolCall, to_text_or_json
from driftgauge.core.score import Score
from driftgauge.scorers.base import Check, ScorerOptions
from driftgauge.serialization.schema import BoundedList, Name

# For each expected call, the indexes of the actual calls that match it.
type CandidateIndexes = Sequence[Sequence[int]]


class AllowExtraField(fields.Raw):
    """A boolean, or a list of tool names."""

    names_field = BoundedList(Name(), min_length=0)

    def __init__(self, doc: str) -> None:
        metadata = {"description": doc, "type": ["boolean", "array"], "items": {"type": "string"}}
        super().__init__(metadata=metadata | {"default": False})

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool | list[str]:
        if isinstance(value, bool):
            return value
        if not isinstance(value, list):
            raise ValidationError("Give true, false or a list of tool names.")
        names: list[Any] = self.names_field.deserialize(value)
        return sorted(set(names))


@dataclass(frozen=True, kw_only=True)
class ToolCallsOptions(ScorerOptions):
    """The tool calls match the case's `expected_tools`."""

    order: Annotated[Literal["any", "given"], "Whether the calls must come in order."] = "any"
    arguments: Annotated[
        Literal["exact", "subset", "ignore"],
        "Arguments equal the expected ones as JSON values, include them, or do not count.",
    ] = "exact"
    # The default is equivalent to false. Hashes omit defaults, and saved case ids hash a false.
    allow_extra: Annotated[
        bool | Sequence[str],
        AllowExtraField(
            "The tools that may get extra calls: a list of names, or true for all. Default: none."
        ),
    ] = ()


class ToolCalls(Check[ToolCallsOptions]):
    Options = ToolCallsOptions
    version = 2
    is_binary = True
    supports_text_selection = False
    required_fields = ("output", "expected_tools")

    @override
    def check(self, case: Case, response: Response) -> Score:
        expected_calls, actual_calls = case.expected_tools or (), response.tool_calls
        candidates = [
            [i for i, call in enumerate(actual_calls) if self._matches_call(expected, call)]
            for expected in expected_calls
        ]
        assignment = _match_expected_to_actual_calls(candidates, len(actual_calls))
        unmatched = [call for i, call in enumerate(actual_calls) if i not in assignment]
        errors = [
            self._pop_nearest_and_describe_mismatch(expected, unmatched)
            for expected, i in zip(expected_calls, assignment, strict=True)
            if i < 0
        ]
        if not errors and self.options.order == "given" and not _can_match_in_order(candidates):
            errors.append(f"The order was wrong: {', '.join(call.name for call in actual_calls)}.")
        if (allowed := self.options.allow_extra) is not True:
            unexpected = (call for call in unmatched if call.name not in (allowed or ()))
            errors += (f"{call} was not expected." for call in unexpected)
        evidence: dict[str, Any] = {"calls": [*map(str, actual_calls)]}
        if errors:
            evidence["fault"] = " ".join(errors)
        return Score(not errors, evidence)

    def _matches_call(self, expected: ToolCall, call: ToolCall) -> bool:
        return expected.name == call.name and not self._diff_arguments(expected, call)

    def _diff_arguments(self, expected: ToolCall, call: ToolCall) -> list[str]:
        if self.options.arguments == "ignore" or not expected.arguments:
            return []
        return _describe_json_differences(
            expected.parsed_arguments, call.parsed_arguments, self.options.arguments == "subset", ""
        )

    def _pop_nearest_and_describe_mismatch(
        self, expected: ToolCall, unmatched: list[ToolCall]
    ) -> str:
        """Describe why `expected` is unmatched, removing the most similar call from `unmatched`."""
        if not (same_tool_calls := [call for call in unmatched if call.name == expected.name]):
            return f"{expected} is missing."
        nearest = min(same_tool_calls, key=lambda call: len(self._diff_arguments(expected, call)))
        unmatched.remove(nearest)
        return f"{expected.name} was wrong: {'; '.join(self._diff_arguments(expected, nearest))}."


def _describe_json_differences(
    expected: Any, actual: Any, allow_extra_keys: bool, path: str
) -> list[str]:
    """Return a description of each difference between two JSON values. 1 equals 1.0, not true."""
    differences: list[str] = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        prefix = f"{path}." if path else ""
        for key, value in expected.items():
            if key in actual:
                differences += _describe_json_differences(
                    value, actual[key], allow_extra_keys, prefix + key
                )
            else:
                differences.append(f"{prefix}{key} is missing")
        if not allow_extra_keys:
            extra_keys = (key for key in actual if key not in expected)
            differences += (f"{prefix}{key} is not expected" for key in extra_keys)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, value in enumerate(expected):
            differences += _describe_json_differences(
                value, actual[index], allow_extra_keys, f"{path}[{index}]"
            )
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        name = path or "the arguments"
        differences.append(
            f"{name} should be {_format_value(expected)}, not {_format_value(actual)}"
        )
    return differences


def _format_value(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else to_text_or_json(value)


def _match_expected_to_actual_calls(
    candidates: CandidateIndexes, actual_call_count: int
) -> list[int]:
    """Return a maximum matching: the index of the actual call for each expected one, or -1."""
    assignment = [indexes[0] if indexes else -1 for indexes in candidates]
    if len({*assignment} - {-1}) == sum(map(bool, candidates)):  # common case: no conflicts
        return assignment
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array(
        [[i in indexes for i in range(actual_call_count)] for indexes in map(set, candidates)]
    )
    return [*map(int, maximum_bipartite_matching(graph, perm_type="column"))]


def _can_match_in_order(candidates: CandidateIndexes) -> bool:
    """Return whether the expected calls match a subsequence of the actual calls."""
    last_index = -1
    for indexes in candidates:
        next_index = next((index for index in indexes if index > last_index), None)
        if next_index is None:
            return False
        last_index = next_index
    return True
