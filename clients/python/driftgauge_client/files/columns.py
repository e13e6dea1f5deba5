"""Mapping of a data file's columns to the fields of a case or a question."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from driftgauge_client.files.text_file import TextFile

INPUT_FIELDS = ("id", "input", "messages", "reference", "contexts", "group", "tags", "unit")
EXPECTATION_FIELDS = (
    *("label", "scorers", "instruction_id_list", "kwargs"),
    *("reference_contexts", "numeric_reference"),
)
AGENT_FIELDS = ("turns", "vars", "expected_tools", "tool_results")
ANSWER_FIELDS = ("correct_answer", "incorrect_answers", "choices", "answer")
FIELDS_BY_KIND = {
    "cases": (
        *INPUT_FIELDS,
        *EXPECTATION_FIELDS,
        *AGENT_FIELDS,
        "output",
        "finish",
        "human",
        "scores",
    ),
    "robustness": (*INPUT_FIELDS, *EXPECTATION_FIELDS, *AGENT_FIELDS, "variants"),
    "pairwise": (*INPUT_FIELDS, "a", "b", "human"),
    "trivia": ("id", "question", *ANSWER_FIELDS, "category", "difficulty", "type", "group", "tags"),
}
PRIMARY_CONTENT_FIELDS = ("input", "messages", "output", "a", "question")
CONTENT_FIELDS = (
    "input",
    "messages",
    "output",
    "a",
    "question",
    "turns",
    "vars",
)  # at least one is required

# The names of these fields in ragas, deepeval, inspect_ai, OpenAI's evals and public benchmarks.
FIELD_ALIASES = {
    "input": ("user_input", "question"),
    "output": ("response", "actual_output", "actualoutput"),
    "reference": (
        *("ground_truth", "ground_truths", "expected_output", "expectedoutput"),
        *("ideal", "target", "references"),
    ),
    "contexts": ("retrieved_contexts", "retrieval_context", "retrievalcontext"),
    "reference_contexts": ("ground_truth_context", "ground_truth_contexts"),
    "expected_tools": ("reference_tool_calls", "expectedtools"),
    "question": ("input",),
    "choices": ("options",),
    "answer": ("target",),
    "category": ("subject",),
}
DEEPEVAL_COLUMN = re.compile(r"actual_?output|expected_?(output|outcome)|retrieval_?context")
LIST_ENTRY_COLUMN = re.compile(r"(context|reference_context|variant|incorrect_answer)(s?_?[0-9]+)?")
REFERENCE_COLUMN = re.compile(r"reference_?[0-9]+")
CHOICE_COLUMN = re.compile(r"(?:(?:choice|option)_?)?([a-j])|(?:choice|option)_?([0-9]+)")
# A column name that resembles one of these, such as `score`, is not reported as a misspelling.
SPELLCHECK_EXEMPT_FIELDS = ("turns", "vars", "scores", "tags", "finish", "choices", "answer")


@dataclass(frozen=True, slots=True)
class Column:
    """The field that a column fills, and how its cells are read."""

    field: str
    key: str | None = None  # the key within `vars`, `scores` or `tags`
    is_list_entry: bool = False  # several such columns form one list
    separator: str | None = None  # splits a cell into list entries
    is_dialogue: bool = False  # has user and assistant messages, like deepeval's `turns`

    def __str__(self) -> str:
        return self.field if self.key is None else f"{self.field}.{self.key}"


@dataclass(frozen=True, slots=True)
class RequiredColumns:
    """The fields, variables and scores that an evaluation reads from its data file."""

    fields: Sequence[str] = FIELDS_BY_KIND["cases"]
    has_model: bool = False
    variables: Collection[str] = ()  # placeholder names in the templates
    scores: Collection[str] = ()  # names of the `reported` scorers
    has_number_scorer: bool = False


@dataclass
class ColumnMapper:
    """Maps the header of `file` to the `required` fields.

    `overrides` is the suite's `columns` option: it maps a column name to a field, or to None to
    ignore the column.
    """

    file: TextFile
    required: RequiredColumns
    overrides: Mapping[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.overrides = {
            normalize_column_name(name): target for name, target in self.overrides.items()
        }
        self.variables = {normalize_column_name(name): name for name in self.required.variables}
        self.scores = {normalize_column_name(name): name for name in self.required.scores}

    def count_header_fields(self, names: Sequence[str]) -> int:
        """Return the number of fields that `names` map to, or 0 if none is a content field."""
        names = [name for name in names if len(name) < 100]
        columns = {
            column
            for name in names
            if (column := self._get_explicit_column(name) or self._infer_column(name))
        }
        if any(normalize_column_name(name) == "answer" for name in names):
            columns.add(Column("answer"))
        return len(columns) if any(column.field in CONTENT_FIELDS for column in columns) else 0

    def map_columns(self, names: Sequence[str]) -> list[tuple[Column, ...]]:
        """Return the fields that each of `names` fills, and note inferred and unused columns.

        Raises:
            InvalidRequest: No column is a content field, or one is ambiguous or looks misspelled.
        """
        self._validate_overrides(names)
        self._require_content_column(names)
        explicit = self._get_explicit_columns(names)
        unmapped = [name for name in names if name and name not in explicit]
        unmapped = [name for name in unmapped if normalize_column_name(name) not in self.overrides]
        header = set(map(normalize_column_name, names))
        inferred = self._infer_columns(unmapped, explicit, header)
        variables = self._get_variable_columns(names, unmapped)

        mapped = []
        for name in names:
            columns = (source[name] for source in (explicit, inferred, variables) if name in source)
            mapped.append(tuple(dict.fromkeys(columns)))
        filled_fields = {column.field for targets in mapped for column in targets}
        unused = [name for name in unmapped if name not in inferred and name not in variables]
        self._validate_unused_columns(unused, filled_fields, inferred)

        descriptions = [
            f"{name!r} as {' and '.join(map(str, targets))}"
            for name, targets in zip(names, mapped, strict=True)
            if name in inferred or name in variables
        ]
        if descriptions:
            self.file.add_note(f"Read {', '.join(descriptions)}.")
        if unused:
            self.file.add_note(f"These columns are not used: {_format_names(unused)}.")
        return mapped

    def _require_content_column(self, names: Sequence[str]) -> None:
        if self.count_header_fields(names):
            return
        suggestions = [name for name in self.required.fields if name in PRIMARY_CONTENT_FIELDS]
        example = self._format_columns_option_example(f"its name: {suggestions[0]}")
        raise self.file.build_error(
            f"No column is named {' or '.join(suggestions)}. It has: {_format_names(names)}. "
            f"Rename one, or write {example}."
        )

    def _get_variable_columns(
        self, names: Sequence[str], unmapped: Collection[str]
    ) -> dict[str, Column]:
        """Return the columns that fill template variables. `context` may also fill a field."""
        columns = {}
        for name in names:
            normalized = normalize_column_name(name)
            if normalized in self.variables and (name in unmapped or normalized == "context"):
                columns[name] = Column("vars", self.variables[normalized])
        return columns

    def _parse_field_name(self, name: str) -> Column | None:
        """Return the column for `name` if it is a canonical field name, or else None."""
        fields, normalized = self.required.fields, normalize_column_name(name)
        prefix, _, key = name.strip().partition(".")
        if key and prefix in ("vars", "scores", "tags") and prefix in fields:
            return Column(prefix, key)
        if (match := LIST_ENTRY_COLUMN.fullmatch(normalized)) and f"{match[1]}s" in fields:
            return Column(f"{match[1]}s", is_list_entry=True)
        if REFERENCE_COLUMN.fullmatch(normalized) and "reference" in fields:
            return Column("reference", is_list_entry=True)
        return Column(normalized) if normalized in fields else None

    def _get_explicit_column(self, name: str) -> Column | None:
        normalized = normalize_column_name(name)
        is_read_by_name = normalized in self.variables or normalized in self.scores
        if normalized == "tags" and is_read_by_name and normalized not in self.overrides:
            return None  # the column fills a template variable or a reported score
        target = self.overrides.get(normalized, name)
        return self._parse_field_name(target) if target else None

    def _infer_column(self, name: str) -> Column | None:
        normalized, fields = normalize_column_name(name), self.required.fields
        if normalized in self.overrides:
            return None
        if normalized in self.scores and "scores" in fields:
            return Column("scores", self.scores[normalized])
        if CHOICE_COLUMN.fullmatch(normalized) and "choices" in fields:
            return Column("choices", is_list_entry=True)
        if normalized in self.variables:
            return Column("vars", self.variables[normalized])
        if normalized in ("tools_called", "toolscalled") and "output" in fields:
            return Column("tools_called")
        for field_name, aliases in FIELD_ALIASES.items():
            if normalized in aliases and field_name in fields:
                is_deepeval_list = field_name == "contexts" and DEEPEVAL_COLUMN.fullmatch(
                    normalized
                )
                return Column(field_name, separator="|" if is_deepeval_list else None)
        return None

    def _get_explicit_columns(self, names: Sequence[str]) -> dict[str, Column]:
        """Return the columns in `overrides`, and canonical ones that no override displaces."""
        columns = {name: column for name in names if (column := self._get_explicit_column(name))}
        overridden = {
            str(column)
            for name, column in columns.items()
            if normalize_column_name(name) in self.overrides
        }
        header = set(map(normalize_column_name, names))
        for name, column in list(columns.items()):
            normalized = normalize_column_name(name)
            is_displaced = str(column) in overridden or _has_tool_specific_meaning(
                normalized, header
            )
            if is_displaced and normalized not in self.overrides:
                del columns[name]
        return columns

    def _infer_columns(
        self, unmapped: Sequence[str], explicit: Mapping[str, Column], header: Collection[str]
    ) -> dict[str, Column]:
        taken = {str(column) for column in explicit.values()}
        if taken & {"messages", "turns"}:
            taken.add("input")
        if "incorrect_answers" in taken:
            taken |= {"choices", "answer"}
        inferred: dict[str, Column] = {}
        for name in unmapped:
            normalized = normalize_column_name(name)
            column = self._infer_from_sibling_columns(normalized, header) or self._infer_column(
                name
            )
            if (
                not column
                or str(column) in taken
                or column.field not in self._get_inferable_fields()
            ):
                continue
            for other in inferred:
                if inferred[other] == column and not column.is_list_entry:
                    raise self.file.build_error(
                        f"Both {other!r} and {name!r} could be `{column}`. Choose one, as in "
                        f"{self._format_columns_option_example(f'{name}: {column}')}."
                    )
            inferred[name] = column
        filled = {column.field for column in (*explicit.values(), *inferred.values())}
        for name in unmapped:
            if (
                normalize_column_name(name) == "answer"
                and name not in inferred
                and (answer_field := self._resolve_answer_field(name, filled))
            ):
                inferred[name] = Column(answer_field)
        return inferred

    def _get_inferable_fields(self) -> Collection[str]:
        return (*self.required.fields, "tools_called")

    def _infer_from_sibling_columns(self, name: str, header: Collection[str]) -> Column | None:
        """Return the column for `name` if its meaning follows from other names in `header`."""
        match name:
            case "context" if any(map(DEEPEVAL_COLUMN.fullmatch, header)):
                return Column("reference_contexts", separator="|")
            case "contexts" if "evolution_type" in header:
                return Column("reference_contexts")
            case "turns" if "expected_outcome" in header:
                return Column("turns" if self.required.has_model else "messages", is_dialogue=True)
            case "query" if not {*FIELD_ALIASES["input"], *self.variables} & {*header}:
                return Column("input")
            case "actions" if "messages" in header:
                return Column("expected_tools")
            case "task" | "task_id" if "trial" in header:
                return Column("unit")
        return None

    def _resolve_answer_field(self, name: str, filled: Collection[str]) -> str | None:
        """Return the field of an `answer` column: `output` in ragas, `reference` in benchmarks."""
        candidates = [
            f for f in ("reference", "output") if f in self.required.fields and f not in filled
        ]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        if self.required.has_model != ("contexts" in filled):
            return "reference" if self.required.has_model else "output"
        raise self.file.build_error(
            f"Is the column {name!r} the right answer, or the answer to score? Write "
            f"{self._format_columns_option_example(f'{name}: reference')}, "
            "or the same with `output`."
        )

    def _validate_overrides(self, names: Sequence[str]) -> None:
        for name, target in self.overrides.items():
            if target and name not in map(normalize_column_name, names):
                raise self.file.build_error(f"No column '{name}'. It has: {_format_names(names)}.")
            if target and not self._parse_field_name(target):
                fields = ", ".join(self.required.fields)
                raise self.file.build_error(f"'{target}' is not a field. Use: {fields}.")

    def _validate_unused_columns(
        self, unused: Sequence[str], filled: Collection[str], inferred: Mapping[str, Column]
    ) -> None:
        exempt = {*filled, *SPELLCHECK_EXEMPT_FIELDS}
        absent_fields = [name for name in self.required.fields if name not in exempt]
        for name in unused:
            normalized = normalize_column_name(name)
            skip_example = self._format_columns_option_example(f"{name}: null")
            if normalized in ("choices", "options") and Column("reference") in inferred.values():
                raise self.file.build_error(
                    f"The model would not see {name!r}. For multiple choice, use `kind: trivia` "
                    f"and `questions`. Or name {{{normalized}}} in the template, or write "
                    f"{skip_example}."
                )
            if normalized.endswith("_ids") or self._parse_field_name(name):
                continue
            if close_matches := difflib.get_close_matches(normalized, absent_fields, 1, cutoff=0.8):
                raise self.file.build_error(
                    f"Is the column '{name}' meant to be `{close_matches[0]}`? Rename it, or "
                    f"leave it out with {skip_example}."
                )

    def _format_columns_option_example(self, columns: str) -> str:
        """Return an example of the suite syntax with `columns`, for an error message."""
        return f"{{file: {self.file.path.name}, columns: {{{columns}}}}}"


def normalize_column_name(name: str) -> str:
    """Return `name` in lowercase, with whitespace and hyphens replaced by underscores."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def get_choice_sort_key(name: str) -> tuple[int, str]:
    """Return a key that sorts option columns by the index or letter in `name`."""
    match = CHOICE_COLUMN.fullmatch(normalize_column_name(name))
    return (int(match[2] or 0), match[1] or "") if match else (0, "")


def _has_tool_specific_meaning(name: str, header: set[str]) -> bool:
    """Return whether `header` is from a tool in which the canonical `name` means something else."""
    match name:
        case "context":  # in deepeval, the reference passages
            has_retrieval = bool(header & {"contexts", *FIELD_ALIASES["contexts"]})
            return has_retrieval or any(map(DEEPEVAL_COLUMN.fullmatch, header))
        case "contexts":  # in legacy ragas test sets, the source passages of the question
            return "evolution_type" in header and "answer" not in header
        case "turns":  # in deepeval, both sides of the conversation
            return "expected_outcome" in header
    return False


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:20] if name)
