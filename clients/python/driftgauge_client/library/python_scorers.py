"""Scorers that are functions in the caller's process. No code is sent to the service.

The first request declares each function as a `reported` scorer without scores, and returns the
outputs. The client scores them, and a second request resumes from those items to aggregate and gate
them, without calling a model.
"""

import copy
import inspect
import math
import runpy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from driftgauge_client.errors import DriftgaugeError, InvalidRequest
from driftgauge_client.library.checkpoint import HEADER_FIELDS
from driftgauge_client.types import ItemDict, Json, Report
from driftgauge_client.verdicts import get_case_id

SUPPORTED_KINDS = ("cases", "experiment")
SCORER_OPTIONS = ("type", "function", "name", "scale", "better", "version")
RESCORABLE_REASONS = (
    "no_score",
    "scorer_error",
)  # `no_score` marks a pending score
NON_ERROR_REASONS = (
    "no_score",
    "no_usage",
)  # reason codes that do not set an item's `error`
VERSION_PREFIX = "version:"  # distinguishes a version from the source hash of release 0.2.0
CASE_FIELDS = ("input", "messages", "reference", "label", "group", "tags", "expected_tools")
SECRET_MASK = "[secret]"  # replaces an API key in a report


@dataclass(frozen=True, slots=True)
class PythonScorer:
    """A scoring function with its options."""

    name: str
    function: Callable[[Json], Any]
    scale: Sequence[float] | None
    version: str  # empty if none is declared

    def add_score_to_item(self, case: Mapping[str, Any], item: ItemDict) -> None:
        """Store the function's score in `item`, or mark the metric as unscored if it raises."""
        try:
            if SECRET_MASK in item.get("output", ""):
                raise ValueError("The output contains a masked API key, so it was not scored.")
            item["scores"][self.name] = self._validate_score(
                self.function(_build_scorer_argument(case, item))
            )
        except (Exception, SystemExit) as error:
            item["unscored"][self.name] = "scorer_error"
            item.setdefault("error", f"{self.name}: {type(error).__name__}: {error}"[:1000])

    def _validate_score(self, value: Any) -> float:
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise ValueError(f"The function returned {value!r:.40}, which is not a number.")
        if self.scale and not self.scale[0] <= value <= self.scale[1]:
            raise ValueError(
                f"The function returned {value}, outside its `scale` of {list(self.scale)}."
            )
        return float(value)


type CaseWithScorers = tuple[Mapping[str, Any], Sequence[PythonScorer]]


class PythonScoring:
    """Loads the Python scorers of a request, and applies them to its report.

    Attributes:
        request: A copy of the request, in which each Python scorer is a `reported` scorer.

    Raises:
        InvalidRequest: A scorer cannot be loaded, or the request does not support one.
    """

    def __init__(self, kind: str, request: Mapping[str, Any]) -> None:
        self.request = dict(request)
        self.shared_scorers: list[PythonScorer] = []
        self.scorers_by_case_index: dict[int, list[PythonScorer]] = {}
        self._modules: dict[str, Mapping[str, Any]] = {}
        if not (field_paths := [path for path, _ in find_python_scorers(request)]):
            return
        if kind not in SUPPORTED_KINDS:
            raise _build_field_error(
                field_paths[0], f"Python scorers require the kind {' or '.join(SUPPORTED_KINDS)}."
            )
        if request.get("stop_early"):
            raise _build_field_error(
                "stop_early", "Not supported with Python scorers, which run after all calls."
            )
        if isinstance(request.get("scorers"), list):
            self.request["scorers"] = self._replace_with_reported_scorers(
                request["scorers"], "scorers", self.shared_scorers
            )
        if isinstance(request.get("cases"), list | tuple):
            self.request["cases"] = [
                self._replace_case_scorers(*entry) for entry in enumerate(request["cases"])
            ]
        if isinstance(baseline := request.get("baseline"), dict):
            # The baseline is rescored with the current scorers, so drop their saved versions.
            current_versions = self._get_scorer_versions()
            baseline_versions = baseline.get("python_scorers", {})
            other_versions = {
                name: version
                for name, version in baseline_versions.items()
                if name not in current_versions
            }
            self.request["baseline"] = {**baseline, "python_scorers": other_versions}

    @property
    def has_scorers(self) -> bool:
        return bool(self.shared_scorers or self.scorers_by_case_index)

    def score_and_build_gate_request(self, report: Report) -> Json:
        """Score the items of `report` in place, and return the request that gates them."""
        cases = dict(self._match_cases_to_items(report))
        for item in report["items"]:
            case, scorers = cases[get_case_id(item)]
            scores, unscored = item["scores"], item["unscored"]
            # Skip a metric that is unscored because the model call failed.
            pending_scorers = [
                s for s in scorers if s.name in scores or unscored.get(s.name) in RESCORABLE_REASONS
            ]
            _rescore_item(item, case, pending_scorers)
        report["python_scorers"] = self._get_scorer_versions()
        resume = {
            key: value
            for key, value in report.items()
            if key in (*HEADER_FIELDS, "stopped", "items")
        }
        request = {**self.request, "resume": resume, "retry_unscored": False}
        if baseline := self.request.get("baseline"):
            request["baseline"] = self._rescore_baseline(baseline, report, cases)
        return request

    def _get_scorer_versions(self) -> dict[str, str]:
        """Return each scorer name's version, or "" unless all scorers of that name declare one."""
        versions = defaultdict[str, set[str]](set)
        for scorer in chain(self.shared_scorers, *self.scorers_by_case_index.values()):
            versions[scorer.name].add(scorer.version)
        return {
            name: VERSION_PREFIX + ", ".join(sorted(declared)) if all(declared) else ""
            for name, declared in versions.items()
        }

    def _rescore_baseline(
        self, baseline: Report, report: Report, cases: Mapping[str, CaseWithScorers]
    ) -> Report:
        """Return a copy of `baseline` with its outputs scored by the current functions.

        Saved scores cannot be trusted, because a function may depend on any file, environment
        variable or module.
        """
        baseline, names = copy.deepcopy(baseline), report["python_scorers"].keys()
        for item in baseline["items"]:
            if "output" in item and "subject" not in item.get("failed_by", {}).values():
                _remove_metrics(item, names)
                current = cases.get(get_case_id(item))
                case, scorers = current or (_rebuild_case(item), self.shared_scorers)
                _rescore_item(item, case, scorers)
        signatures = baseline.setdefault("metric_signatures", {})
        for name, signature in report["metric_signatures"].items():
            # The service derives the pass_k metrics from the new scores.
            if name in names or _get_pass_k_source(name) in names:
                baseline["metrics"][name] = {**report["metrics"][name], "value": None}
                signatures[name] = signature
        return baseline

    def _match_cases_to_items(self, report: Report) -> Iterator[tuple[str, CaseWithScorers]]:
        """Yield each case id of `report` with its case and scorers. Items are in case order."""
        cases = self.request["cases"]
        indexes = report["sample"]["case_indexes"] if "sample" in report else range(len(cases))
        case_ids = dict.fromkeys(map(get_case_id, report["items"]))
        if len(case_ids) != len(indexes) or any(
            str(cases[index].get("id", case_id)) != case_id
            for index, case_id in zip(indexes, case_ids, strict=True)
        ):
            raise DriftgaugeError("The report's item ids do not match the request's cases.")
        for index, case_id in zip(indexes, case_ids, strict=True):
            scorers = [*self.shared_scorers, *self.scorers_by_case_index.get(index, ())]
            yield case_id, ({**cases[index], "id": case_id}, scorers)

    def _replace_case_scorers(self, index: int, case: Any) -> Any:
        if not isinstance(case, Mapping) or not any(find_python_scorers(case)):
            return case
        case_scorers = self.scorers_by_case_index.setdefault(index, [])
        return {
            **case,
            "scorers": self._replace_with_reported_scorers(
                case["scorers"], f"cases[{index}].scorers", case_scorers
            ),
        }

    def _replace_with_reported_scorers(
        self, scorers: Sequence[Any], field_path: str, loaded_scorers: list[PythonScorer]
    ) -> list[Any]:
        """Return `scorers` with Python ones as `reported`, and append those to `loaded_scorers`."""
        replaced = list(scorers)
        for index, options in enumerate(scorers):
            if _is_python_scorer(options):
                scorer = self._load_scorer(options, f"{field_path}[{index}]")
                loaded_scorers.append(scorer)
                forwarded = {k: v for k, v in options.items() if k not in ("function", "version")}
                replaced[index] = {**forwarded, "type": "reported", "name": scorer.name}
        return replaced

    def _load_scorer(self, options: Json, field_path: str) -> PythonScorer:
        if unknown_options := options.keys() - SCORER_OPTIONS:
            message = f"Unknown option. Use: {', '.join(SCORER_OPTIONS)}."
            raise _build_field_error(f"{field_path}.{min(unknown_options)}", message)
        function = self._load_function(options.get("function"), f"{field_path}.function")
        function_name = getattr(function, "__name__", "")
        name = options.get("name", function_name if function_name.isidentifier() else "python")
        version = options.get("version", "")
        if type(version) not in (str, int, float):
            raise _build_field_error(f"{field_path}.version", "Give a string or a number.")
        return PythonScorer(name, function, options.get("scale", (0, 1)), str(version))

    def _load_function(self, reference: Any, field_path: str) -> Callable[[Json], Any]:
        """Resolve `reference`, a callable or a `module:function` string, and validate it."""
        function = reference
        if isinstance(reference, str) and ":" in reference:
            module, _, name = reference.rpartition(":")
            try:
                if module not in self._modules:
                    self._modules[module] = _load_module_namespace(module)
            except (Exception, SystemExit) as error:
                raise _build_field_error(
                    field_path, f"{module}: {type(error).__name__}: {error}"
                ) from error
            if (function := self._modules[module].get(name)) is None:
                raise _build_field_error(field_path, f"{module} has no function '{name}'.")
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise _build_field_error(
                field_path, "Expected a synchronous function, as in metrics.py:brevity."
            )
        try:
            inspect.signature(function).bind({})
        except TypeError as error:
            raise _build_field_error(
                field_path, f"The function must take one argument, the case: {error}."
            ) from error
        return function  # type: ignore[no-any-return]


def find_python_scorers(request: Mapping[str, Any]) -> Iterator[tuple[str, Json]]:
    """Yield the field path and options of each Python scorer in `request` and its cases."""
    if isinstance(scorers := request.get("scorers"), list):
        yield from (
            (f"scorers[{i}]", scorer)
            for i, scorer in enumerate(scorers)
            if _is_python_scorer(scorer)
        )
    if isinstance(cases := request.get("cases"), list | tuple):
        for i, case in enumerate(cases):
            if isinstance(case, dict) and "scorers" in case:
                yield from (
                    (f"cases[{i}].{path}", scorer) for path, scorer in find_python_scorers(case)
                )


def _is_python_scorer(scorer: object) -> bool:
    return isinstance(scorer, dict) and scorer.get("type") == "python"


def _load_module_namespace(module: str) -> Mapping[str, Any]:
    if not module.endswith(".py"):
        return vars(import_module(module))
    path = Path(module).absolute()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # allows imports of sibling modules
    return runpy.run_path(str(path), run_name=f"driftgauge_scorers_{path.stem}")


def _rescore_item(item: ItemDict, case: Mapping[str, Any], scorers: Sequence[PythonScorer]) -> None:
    """Replace the scores of `scorers` in `item`, keeping an `error` from another metric."""
    if not scorers:
        return
    names = {scorer.name for scorer in scorers}
    _remove_metrics(item, names)
    failed = (name for name, reason in item["unscored"].items() if reason not in NON_ERROR_REASONS)
    if all(_get_pass_k_source(name) in names for name in failed):
        item.pop("error", None)
    for scorer in scorers:
        scorer.add_score_to_item(case, item)


def _get_pass_k_source(metric: str) -> str:
    """Return the metric that a pass_k `metric` is derived from, or "" for any other metric."""
    return metric.rpartition("_pass_")[0]


def _remove_metrics(item: ItemDict, names: Iterable[str]) -> None:
    for name in names:
        item["scores"].pop(name, None)
        item["unscored"].pop(name, None)
        item.get("failed_by", {}).pop(name, None)


def _rebuild_case(item: ItemDict) -> Json:
    """Reconstruct a case that the request no longer has from its baseline `item`."""
    return {key: value for key, value in item.items() if key in CASE_FIELDS} | {
        "id": get_case_id(item)
    }


def _build_scorer_argument(case: Mapping[str, Any], item: ItemDict) -> Json:
    argument: Json = {name: value for name, value in case.items() if name != "scorers"}
    argument |= {k: v for k, v in item.items() if k in ("output", "output_messages", "contexts")}
    calls = (m.get("tool_calls") or () for m in item.get("output_messages", ()))
    argument["tool_calls"] = [call for message_calls in calls for call in message_calls]
    return copy.deepcopy(argument)


def _build_field_error(field_path: str, message: str) -> InvalidRequest:
    return InvalidRequest(f"{field_path}: {message}", errors={field_path: message})
