"""Loading of a suite file as requests, with the source location of each field."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from driftgauge_client.errors import DriftgaugeError, InvalidRequest, Unauthorized
from driftgauge_client.files.columns import FIELDS_BY_KIND, RequiredColumns
from driftgauge_client.files.dataset import Dataset, has_number_scorer
from driftgauge_client.files.parsing import YamlDocument
from driftgauge_client.files.scalars import resolve_scalars_by_field
from driftgauge_client.files.text_file import TextFile, check_size_and_wrap_read_errors
from driftgauge_client.library.python_scorers import find_python_scorers
from driftgauge_client.types import Json, RuleDict

KNOWN_KINDS = "cases, experiment, trivia, robustness, pairwise, iec or iec-capacity"
DATA_OPTIONS = {"file": str, "columns": dict, "sheet": str, "encoding": str, "quoted": bool}
FIELD_PATH_SEGMENT = re.compile(r"\[([0-9]+)\]|([^.\[]+)")

_NAME = r"[^\W\d]\w*"
_EXPRESSION = rf"{_NAME}(?:(?:[.-]| ?\| ?)\w+)*"
# The client cannot import the service, so a test asserts that this equals the service's pattern.
PLACEHOLDER = re.compile(rf"(\\?)(\{{\{{ *({_EXPRESSION}) *\}}\}}|\{{({_NAME})\}})")


def find_placeholder_names(template: str) -> list[str]:
    """Return the name of each unescaped placeholder in `template`, in order."""
    return [match[3] or match[4] for match in PLACEHOLDER.finditer(template) if not match[1]]


@dataclass
class SuiteEntry:
    """One evaluation of a suite, for one model.

    Attributes:
        name: `key`, followed by `[model]` if the evaluation has several models.
        key: The evaluation's name in the suite file.
        kind: The evaluation kind.
        request: The request body, with its data and prompt files inlined.
        document: The parsed suite file.
        entry_locations: The source location of each entry of a list, by field name.
        notes: Warnings about how its files were read.
        files: Its data and prompt files.
    """

    name: str
    key: str
    kind: str
    request: Json
    document: YamlDocument = field(repr=False)
    entry_locations: dict[str, list[str]] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list, repr=False)

    def describe_error(self, error: DriftgaugeError) -> str:
        """Return the messages of `error`, each prefixed with the location of its field."""
        if isinstance(error, Unauthorized):
            return str(error)
        if error.status == 404:
            message = f"The service has no kind {self.kind!r}. Check the URL, or use {KNOWN_KINDS}."
            return f"{self.get_location('kind')}: {self.name}: {message}"
        lines = []
        for field_path, message in (error.errors or {"": str(error)}).items():
            lines.append(
                ": ".join(
                    filter(None, [self.get_location(field_path), self.name, field_path, message])
                )
            )
        return "\n".join(lines)

    def get_location(self, field_path: str) -> str:
        """Return the file and line or row that defines the request field at `field_path`."""
        steps: list[Any] = [
            int(index) if index else key for index, key in FIELD_PATH_SEGMENT.findall(field_path)
        ]
        match steps:
            case [str(key), int(index), *_] if key in self.entry_locations:
                return self.entry_locations[key][index]
        return self.document.get_location("evaluations", self.key, *steps)

    def build_error(self, field_path: str, message: str) -> InvalidRequest:
        """Return an InvalidRequest with `message` and the location of `field_path`."""
        return InvalidRequest(f"{self.get_location(field_path)}: {self.name}: {message}")

    def resolve_and_register_file(
        self, field_path: str, name: str, encoding: str | None = None
    ) -> TextFile:
        """Return the file `name`, relative to the suite. Raises InvalidRequest if missing."""
        file_path = self.document.path.parent / name
        if not file_path.is_file():
            raise self.build_error(field_path, f"No file {file_path}.")
        self.files.append(file_path)
        return TextFile(file_path, encoding, self.notes)

    def remove_gate_limits(self, *limit_names: str) -> list[RuleDict]:
        """Remove the keys `limits` from the gate's rules, and return the original rules
        affected.
        """
        rules = self.request.get("gate")
        if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
            return []  # the service reports the validation error
        removed_rules: list[RuleDict] = [rule for rule in rules if rule.keys() & limit_names]
        if not removed_rules:
            return []
        remaining_rules = {
            index: {key: value for key, value in rule.items() if key not in limit_names}
            for index, rule in enumerate(rules)
            if not rule.keys() & limit_names or rule.keys() - {"metric", "group", *limit_names}
        }
        self.entry_locations = {
            **self.entry_locations,
            "gate": [self.get_location(f"gate[{index}]") for index in remaining_rules],
        }
        self.request.pop("stop_early", None)  # a partial gate must not stop the run
        del self.request["gate"]
        if remaining_rules:
            self.request["gate"] = list(remaining_rules.values())
        return removed_rules


def load_suite(path: str | Path, models: Sequence[str] = ()) -> list[SuiteEntry]:
    """Read the suite at `path` and its data files, and return one entry per evaluation and model.

    `models`, if given, replace the models in the suite.

    Raises:
        InvalidRequest: The suite or one of its files is invalid.
    """
    path = Path(path)
    with check_size_and_wrap_read_errors(path):
        document = YamlDocument(file := TextFile(path))
        suite = document.tree if isinstance(document.tree, dict) else {}
        for key in suite:
            if key != "evaluations" and not key.startswith("x-"):
                raise InvalidRequest(
                    f"{document.get_location(key)}: Unknown key {key!r}. A suite holds "
                    "`evaluations`, and keys that start with `x-` for YAML anchors."
                )
        if not isinstance(suite.get("evaluations"), dict) or not suite["evaluations"]:
            raise InvalidRequest(
                f"{document.get_location('evaluations')}: A suite needs `evaluations`: "
                "a map from names to requests."
            )
        declared = [_read_entry(document, *entry) for entry in suite["evaluations"].items()]
    declared[0].notes += file.notes
    evaluations = [
        evaluation
        for template in declared
        for evaluation in _expand_entry_per_model(template, models)
    ]
    if len({evaluation.name for evaluation in evaluations}) < len(evaluations):
        raise InvalidRequest(f"{path}: Two evaluations have the same name and model.")
    return evaluations


def _read_entry(document: YamlDocument, name: str, tree: Any) -> SuiteEntry:
    request = resolve_scalars_by_field(tree) if isinstance(tree, dict) else {}
    kind = request.pop("kind", None)
    evaluation = SuiteEntry(name, name, kind, request, document)
    if not isinstance(kind, str):
        raise evaluation.build_error("kind", f"Give a `kind`: {KNOWN_KINDS}.")
    for option in ("dry_run", "resume", "baseline"):
        if option in request:
            raise evaluation.build_error(option, f"Use --{option.replace('_', '-')} for this.")
    variables = _inline_prompts_and_get_variables(evaluation)
    for _, scorer in find_python_scorers(request):
        module, colon, function = str(scorer.get("function")).rpartition(":")
        if colon and module.endswith(".py"):
            scorer["function"] = f"{(document.path.parent / module).absolute()}:{function}"
    for key in ("cases", "questions", "examples"):
        if isinstance(request.get(key), str | dict):
            dataset = _load_dataset_file(evaluation, key, variables)
            request[key], evaluation.entry_locations[key] = dataset.rows, dataset.locations
            for field_path, _ in find_python_scorers({key: dataset.rows}):
                raise evaluation.build_error(
                    field_path, "A data file cannot declare a Python scorer. Move it to the suite."
                )
    _convert_monitor_options_to_gate(evaluation)
    return evaluation


def _convert_monitor_options_to_gate(evaluation: SuiteEntry) -> None:
    """Convert scorers' `floor` and `ceiling` to gate rules, and drop monitor-only options."""
    request = evaluation.request
    scorers, gate = request.get("scorers"), request.get("gate", [])
    if not (isinstance(scorers, list) and isinstance(gate, list)):
        return  # the service reports the validation error
    for scorer in (entry for entry in scorers if isinstance(entry, dict)):
        for option in ("sample_rate", "log_below", "log_above"):
            scorer.pop(option, None)
        option_by_limit = (("min", "floor"), ("max", "ceiling"))
        if limits := {
            limit: scorer.pop(option) for limit, option in option_by_limit if option in scorer
        }:
            gate = [*gate, {"metric": scorer.get("name") or scorer.get("type"), **limits}]
    if len(gate) > len(request.get("gate", [])):
        request["gate"] = gate
        request["scorers"] = [
            entry for entry in scorers if not _should_skip_reported_scorer(entry, evaluation)
        ]


def _should_skip_reported_scorer(scorer: object, evaluation: SuiteEntry) -> bool:
    """Return whether `scorer` is a `reported` scorer that no case or rule uses, and note it.

    Such scores are user feedback, which only production traffic has.
    """
    match scorer, evaluation.request:
        case {"type": "reported", "name": str(name)}, {"cases": list(cases), "gate": gate}:
            rules = (rule for rule in gate if isinstance(rule, dict))
            case_scores = (case.get("scores") for case in cases if isinstance(case, dict))
            if any(rule.get("metric") == name for rule in rules):
                return False
            if not any(isinstance(scores, dict) and name in scores for scores in case_scores):
                evaluation.notes.append(f"{name} is left out, since no case has that score.")
                return True
    return False


def _inline_prompts_and_get_variables(evaluation: SuiteEntry) -> set[str]:
    """Replace each `{file: PATH}` prompt with its text, and return all variable names."""
    request, variables = evaluation.request, set()
    prompts: list[tuple[Json, str, str]] = [
        (request, key, key) for key in ("system", "template") if key in request
    ]
    if isinstance(templates := request.get("templates"), dict):
        prompts += [(templates, name, f"templates.{name}") for name in templates]
    for parent, key, field_path in prompts:
        match parent[key]:
            case {"file": str(name), **rest} if rest.keys() <= {"encoding"}:
                text = evaluation.resolve_and_register_file(
                    field_path, name, parent[key].get("encoding")
                ).read()
                parent[key] = text.removesuffix("\n")  # editors append a newline
            case dict():
                remedy = "Give `{file: PATH}`, or a text. Quote a text that starts with {."
                raise evaluation.build_error(field_path, f"{field_path}: {remedy}")
        if isinstance(parent[key], str):
            variables.update(find_placeholder_names(parent[key]))
    return variables - {"input", "contexts"}


def _load_dataset_file(evaluation: SuiteEntry, key: str, variables: set[str]) -> Dataset:
    request = evaluation.request
    source = {"file": request[key]} if isinstance(request[key], str) else request[key]
    source = {name: value for name, value in source.items() if value is not None}
    if not (
        "file" in source
        and all(isinstance(value, DATA_OPTIONS.get(name, ())) for name, value in source.items())
        and all(isinstance(name, str | None) for name in source.get("columns", {}).values())
    ):
        options = "`columns`, `sheet`, `encoding` and `quoted`"
        raise evaluation.build_error(
            key, f"{key}: Give a list, a file's path, or `file` with {options}."
        )
    fields = FIELDS_BY_KIND.get(evaluation.kind, FIELDS_BY_KIND["cases"])
    scorers = request["scorers"] if isinstance(request.get("scorers"), list) else []
    reported = (s for s in scorers if isinstance(s, dict) and s.get("type") == "reported")
    required = RequiredColumns(
        fields,
        has_model=bool({"model", "models"} & request.keys()),
        variables=variables if "vars" in fields else (),
        scores=[str(scorer.get("name", "reported")) for scorer in reported],
        has_number_scorer=has_number_scorer(scorers),
    )
    file = evaluation.resolve_and_register_file(
        key, source.pop("file"), source.pop("encoding", None)
    )
    return Dataset(file, required, **source)


def _expand_entry_per_model(
    evaluation: SuiteEntry, model_overrides: Sequence[str]
) -> Iterator[SuiteEntry]:
    request = dict(evaluation.request)
    if "models" in request and "model" in request:
        raise evaluation.build_error("models", "Give `model` or `models`, not both.")
    if evaluation.kind == "experiment":  # one request ranks all the models
        if model_overrides:
            request.pop("model", None)
            request["models"] = list(model_overrides)
        yield replace(evaluation, request=request)
        return
    declared = request.pop("models", request.get("model"))
    needs_model = declared is not None or evaluation.kind not in ("cases", "pairwise")
    models: Sequence[Any] = declared if isinstance(declared, list) else [declared]
    if model_overrides and needs_model:
        models = model_overrides
    if not models or models == [None]:
        yield replace(evaluation, request=request)
        return
    for model in models:
        name = evaluation.key if len(models) == 1 else f"{evaluation.key}[{model}]"
        yield replace(evaluation, name=name, request={**request, "model": model})
