"""Conversion of a promptfoo configuration to evaluations and their cases."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from driftgauge_client.errors import InvalidRequest
from driftgauge_client.files.promptfoo.assertions import ImportedCheck, convert_assertion
from driftgauge_client.files.promptfoo.javascript import (
    WHITESPACE,
    UnsupportedFeatureError,
    to_javascript_json,
    to_javascript_string,
)
from driftgauge_client.files.promptfoo.prompts import (
    DELIMITER,
    VARIABLE,
    render_nunjucks_template,
    render_prompt_as_case_fields,
    try_convert_to_suite_template,
)
from driftgauge_client.files.promptfoo.source import (
    DOCUMENT_SUFFIXES,
    STRUCTURED_SUFFIXES,
    TEXT_SUFFIXES,
    ImportedPrompt,
    PromptfooSource,
    ensure_list,
    load_structured_file,
)
from driftgauge_client.files.text_file import TextFile
from driftgauge_client.formatting import format_count
from driftgauge_client.types import Json

SUPPORTED_SETTINGS = (
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "assertionTemplates",
)
PROVIDER = re.compile(r"(openai|vertex)(?::(?:chat|responses))?:([\w.-]+)")
PARAMS = ("temperature", "top_p", "max_tokens", "stop", "reasoning_effort", "response_format")
JUDGE_SCORER_TYPES = ("rubric", "correctness", "faithfulness", "context_recall")
VARIABLE_FILE_SUFFIXES = (*TEXT_SUFFIXES, *STRUCTURED_SUFFIXES, ".html", ".xml", ".csv")
MAX_VARIABLE_DEPTH = 4
MAX_CASES = 100_000
MAX_GATE_RULES = 100


class Conversion:
    """The result of converting the promptfoo file at `path`.

    Attributes:
        evaluations: One request for each prompt, with its cases, by name.
        cases: The cases that all prompts share.
        source: The parsed input. Its `unsupported` lists what was not converted.

    Raises:
        InvalidRequest: The file, or one that it references, is missing or invalid.
    """

    def __init__(self, path: Path) -> None:
        self.source = source = PromptfooSource(path)
        self.config = config = source.config
        source.record_unknown_keys(
            path.name, config, (*SUPPORTED_SETTINGS, "description", "$schema")
        )
        default_tests = source.iter_tests(config.get("defaultTest"), "defaultTest")
        self.default_test = next((test for _, test in default_tests), {})
        self.checks_by_metric: dict[str, ImportedCheck] = {}
        tests = list(source.iter_tests(config.get("tests"))) or [("tests", {})]
        self._record_unsupported_settings("defaultTest", self.default_test, "vars", "assert")
        self.cases = [
            case for location, test in tests for case in self._convert_test_to_cases(location, test)
        ]
        ids = Counter(case.get("id") for case in self.cases)
        for case in self.cases:
            if "id" in case and ids[case["id"]] > 1:
                source.record_unsupported(case.pop("id"), "A description that several cases share.")
        shared = self._build_shared_request()
        self.evaluations: dict[str, Json] = {}
        for prompt in list(source.iter_prompts()) or [self._build_fallback_prompt()]:
            name = _make_unique_name(_to_identifier(prompt.label) or "prompt", self.evaluations)
            self.evaluations[name] = shared | self._convert_prompt(name, prompt)

    def _build_shared_request(self) -> Json:
        models, params = self._convert_to_models_and_params()
        request: Json = {"kind": "cases"}
        request |= {"model": models[0]} if len(models) == 1 else {"models": models}
        if params:
            request["params"] = params
        if any("output" in case for case in self.cases):
            request["outputs"] = "keep"
        if any(
            check.scorer["type"] in JUDGE_SCORER_TYPES for check in self.checks_by_metric.values()
        ):
            request["judge"] = self._convert_judge(models[0])
        if unchecked_count := sum(not case.get("scorers") for case in self.cases):
            self.source.record_unsupported(
                "tests", f"No assertion is left for {format_count(unchecked_count, 'case')}."
            )
            request["scorers"] = [{"type": "length", "name": "characters"}]  # a case needs a scorer
        if self.checks_by_metric:
            request["gate"] = [
                {"metric": name, imported.limit: imported.threshold}
                for name, imported in self.checks_by_metric.items()
            ]
        return request

    def _convert_to_models_and_params(self) -> tuple[list[str], object]:
        params_by_model: dict[str, dict[str, object]] = {}
        providers = ensure_list(self.config.get("providers") or self.config.get("targets"))
        for index, provider in enumerate(providers):
            location = f"providers[{index}]"
            entry = provider if isinstance(provider, dict) else {"id": provider}
            provider_id = str(entry.get("id", next(iter(entry), "")))
            config = entry.get("config") or {}
            model = _parse_model_name(provider_id)
            if not model or model in params_by_model or {"apiBaseUrl", "apiHost"} & set(config):
                remedy = "Name it in a configuration file, and add that name to the suite."
                self.source.record_unsupported(
                    location, f"The provider {provider_id.partition('?')[0]}. {remedy}"
                )
                continue
            self.source.record_unknown_keys(location, entry, ("id", "config"))
            self.source.record_unknown_keys(location, config, PARAMS)
            params_by_model[model] = params = {key: config[key] for key in PARAMS if key in config}
            if re.search(r"file://|\{[{%]", json.dumps(params)):
                self.source.record_unsupported(
                    location, "A file reference or Nunjucks in `config`."
                )
            if "json_schema" in json.dumps(params.get("response_format")):
                self.source.record_unsupported(
                    location, "Text checks read the raw JSON, which promptfoo minifies."
                )
        if not params_by_model:
            self.source.record_unsupported(
                "providers", "No model was carried over, so the suite names `local`."
            )
            return ["local"], None
        first, *others = params_by_model.values()
        if any(params != first for params in others):
            self.source.record_unsupported(
                "providers", "Each provider's own `config`: models share `params`."
            )
            return list(params_by_model), None
        return list(params_by_model), first

    def _convert_judge(self, subject_model: str) -> str:
        provider = (self.default_test.get("options") or {}).get("provider")
        provider_id = provider.get("id") if isinstance(provider, dict) else provider
        if judge := _parse_model_name(str(provider_id)):
            if isinstance(provider, dict):
                self.source.record_unknown_keys("judge", provider, ("id",))
            return judge
        self.source.record_unsupported(
            "judge", f"The grading model. The suite's `judge` is {subject_model}."
        )
        return subject_model

    def _build_fallback_prompt(self) -> ImportedPrompt:
        names = list(dict.fromkeys(name for case in self.cases for name in case["vars"]))
        names = [name for name in names if re.fullmatch(r"[^\W\d]\w*", name)]
        if not names:
            raise InvalidRequest(
                f"{self.source.path}: There is no prompt, and no variable to send."
            )
        self.source.record_unsupported(
            "prompts", "There is no prompt. Write yours as the suite's `template`."
        )
        lines = ["{{" + name + "}}" for name in names]
        if len(names) > 1:
            lines = [f"{name}: {line}" for name, line in zip(names, lines, strict=True)]
        return ImportedPrompt("prompt", "\n".join(lines))

    def _convert_prompt(self, name: str, prompt: ImportedPrompt) -> Json:
        rendered = []
        for case in self.cases:
            try:
                rendered.append(render_prompt_as_case_fields(prompt.text, case["vars"]))
            except UnsupportedFeatureError as reason:
                self.source.record_unsupported(name, f"The prompt. {reason}")
                rendered.append({"input": _substitute_scalar_variables(prompt.text, case["vars"])})
        if template := try_convert_to_suite_template(prompt.text, self.cases, rendered):
            return {"template": template, "cases": self.cases}
        # The service rejects a variable named `input` beside the case's own input.
        cases = [
            case | fields | {"vars": {k: v for k, v in case["vars"].items() if k != "input"}}
            for case, fields in zip(self.cases, rendered, strict=True)
        ]
        return {"cases": cases}

    def _convert_test_to_cases(self, location: str, test: Mapping[str, Any]) -> Iterator[Json]:
        self._record_unsupported_settings(
            location, test, "vars", "assert", "description", "providerOutput"
        )
        defaults = self._load_variables("defaultTest", self.default_test)
        declared = defaults | self._load_variables(location, test)
        # promptfoo expands a list of strings into one test per entry.
        choices = [
            v if v and isinstance(v, list) and isinstance(v[0], str) else [v]
            for v in declared.values()
        ]
        if math.prod(map(len, choices)) > MAX_CASES:
            raise InvalidRequest(
                f"{self.source.path}: {location}: Over {MAX_CASES:,} combinations."
            )
        for values in product(*choices):
            variables = self._resolve_variables(location, dict(zip(declared, values, strict=True)))
            case: Json = {"vars": variables}
            if description := test.get("description"):
                case = {"id": str(description)[:100], **case}
            if (output := test.get("providerOutput")) not in (None, "", 0):
                try:
                    case["output"] = (
                        to_javascript_string(output)
                        if isinstance(output, str)
                        else to_javascript_json(output)
                    )
                except UnsupportedFeatureError as reason:
                    self.source.record_unsupported(
                        location, f"The setting `providerOutput`. {reason}"
                    )
            for holder_location, holder in ("defaultTest", self.default_test), (location, test):
                for assertion in self._flatten_assertions(holder.get("assert")):
                    self._add_assertion_as_scorer(holder_location, assertion, case)
            yield case

    def _record_unsupported_settings(
        self, location: str, test: Mapping[str, Any], *supported: str
    ) -> None:
        self.source.record_unknown_keys(location, test, (*supported, "options"))
        options = test.get("options") or {}
        self.source.record_unknown_keys(
            location, options, ("provider",) if test is self.default_test else ()
        )

    def _load_variables(self, location: str, test: Mapping[str, Any]) -> Json:
        declared = test.get("vars") or {}
        if not isinstance(declared, dict):
            files = (
                p
                for entry in ensure_list(declared)
                for p in self.source.find_files(location, entry, STRUCTURED_SUFFIXES)
            )
            declared = {
                name: value for path in files for name, value in load_structured_file(path).items()
            }
        values: Json = dict(declared)
        if '"$ref":' in json.dumps(values):
            self.source.record_unsupported(location, "A `$ref` in `vars` is not resolved.")
        for name, value in values.items():
            if isinstance(value, str) and value.startswith("file://"):
                values[name] = self._read_variable_files(location, value)
            elif isinstance(value, list) and value and isinstance(value[0], str):
                values[name] = [
                    text for entry in value for text in self._read_variable_files(location, entry)
                ]
        return values

    def _read_variable_files(self, location: str, value: Any) -> list[Any]:
        """Return the content of each file that `value` references, or else `[value]`."""
        if not (isinstance(value, str) and value.startswith("file://")):
            return [value]
        try:
            return [
                to_javascript_json(load_structured_file(path))
                if path.suffix in (".yaml", ".yml")
                else TextFile(path).read().strip(WHITESPACE)
                for path in self.source.find_files(location, value, VARIABLE_FILE_SUFFIXES)
            ] or [value]
        except UnsupportedFeatureError as reason:
            self.source.record_unsupported(location, f"{value}. {reason}")
            return [value]

    def _resolve_variables(self, location: str, variables: Json) -> Json:
        """Remove one trailing newline from each string, and substitute the variables in it."""
        resolved = {
            name: value.removesuffix("\n") if type(value) is str else value
            for name, value in variables.items()
        }
        for name, value in resolved.items():
            if isinstance(value, str) and value.startswith("package:"):
                self.source.record_unsupported(location, f"The variable `{name}` comes from code.")
            elif isinstance(value, str) and DELIMITER.search(value):
                for _ in range(MAX_VARIABLE_DEPTH):
                    value = _substitute_scalar_variables(value, resolved)
                if DELIMITER.search(value):
                    self.source.record_unsupported(
                        location, f"Nunjucks in the variable `{name}` is not rendered."
                    )
                resolved[name] = value
        return resolved

    def _flatten_assertions(self, assertions: Any) -> Iterator[Mapping[str, Any]]:
        for entry in map(self.source.resolve_local_json_ref, ensure_list(assertions)):
            match entry:
                case {"type": "assert-set", "assert": inner, **rest} if not rest:
                    yield from self._flatten_assertions(inner)
                case dict():
                    yield entry
                case _:
                    yield {"type": entry}

    def _add_assertion_as_scorer(
        self, location: str, assertion: Mapping[str, Any], case: Json
    ) -> None:
        assertion_type = str(assertion.get("type") or assertion.get("$ref"))
        try:
            check = self._build_check(location, assertion_type, assertion, case)
        except UnsupportedFeatureError as reason:
            preview = " ".join(_to_text(assertion.get("value", "")).split())[:60]
            label = f"{assertion_type} {preview!r}" if preview else assertion_type
            self.source.record_unsupported(location, f"The assertion {label}. {reason}")
            return
        supported = ("type", "value", "metric", *(["threshold"] if check.is_graded else []))
        self.source.record_unknown_keys(f"{location}, {assertion_type}", assertion, supported)
        if check.difference:
            self.source.record_unsupported(
                location, f"The exact verdict of {assertion_type}. {check.difference}"
            )
        case.update(check.case_fields)
        scorers = case.setdefault("scorers", [])
        signature = (check.scorer["type"], check.limit, check.threshold)
        # Assertions share a metric only if their scorer type and limit are equal.
        taken = {
            metric
            for metric, other in self.checks_by_metric.items()
            if (other.scorer["type"], other.limit, other.threshold) != signature
        }
        preferred_name = _to_identifier(str(assertion.get("metric") or assertion_type))
        name = _make_unique_name(
            preferred_name or _to_identifier(assertion_type),
            taken | {scorer["name"] for scorer in scorers},
        )
        if name not in self.checks_by_metric and len(self.checks_by_metric) == MAX_GATE_RULES:
            self.source.record_unsupported(
                location, f"The metric {name}. A gate has at most {MAX_GATE_RULES} rules."
            )
            return
        self.checks_by_metric[name] = check
        scorers.append({"type": check.scorer["type"], "name": name, **check.scorer})

    def _build_check(
        self, location: str, assertion_type: str, assertion: Mapping[str, Any], case: Json
    ) -> ImportedCheck:
        if {"transform", "contextTransform"} & assertion.keys():
            raise UnsupportedFeatureError("Its `transform` is code. Use `extract`.")
        if assertion_type.endswith("equals") and '"$ref":' in json.dumps(assertion.get("value")):
            raise UnsupportedFeatureError("A `$ref` in its value is not resolved.")
        if assertion.get("weight") == 0:
            raise UnsupportedFeatureError("With `weight: 0` it never fails.")
        if assertion_type.removeprefix("not-") in ("javascript", "python", "ruby"):
            value = None
        elif isinstance(value := assertion.get("value"), list):
            value = [
                self._resolve_assertion_value(location, entry, case["vars"]) for entry in value
            ]
        else:
            value = self._resolve_assertion_value(location, value, case["vars"])
        if not isinstance(threshold := assertion.get("threshold"), int | float | None):
            raise UnsupportedFeatureError("Its `threshold` is not a number.")
        check = convert_assertion(assertion_type, value, threshold, case["vars"].get("context"))
        if any(case.get(field, needed) != needed for field, needed in check.case_fields.items()):
            raise UnsupportedFeatureError(
                "Another assertion of the test sets a different `reference`."
            )
        return check

    def _resolve_assertion_value(self, location: str, value: Any, variables: Json) -> Any:
        if type(value) is not str:
            return value
        if not value.startswith(("file://", "package:")):
            return render_nunjucks_template(value, variables)
        if "*" in value or value.count(":") > 1 or not value.endswith((".txt", *DOCUMENT_SUFFIXES)):
            raise UnsupportedFeatureError("Its value is not in one text, JSON or YAML file.")
        [path] = self.source.find_files(location, value, (".txt", *STRUCTURED_SUFFIXES))
        return (
            TextFile(path).read().strip(WHITESPACE)
            if path.suffix == ".txt"
            else load_structured_file(path)
        )


def _parse_model_name(provider: str) -> str | None:
    match = PROVIDER.fullmatch(provider)
    return f"{match[1]}/{match[2]}" if match else None


def _substitute_scalar_variables(text: str, variables: Mapping[str, object]) -> str:
    """Substitute each `{{name}}` whose value is a string or an integer. The rest is unchanged."""

    def substitute_variable(match: re.Match[str]) -> str:
        value = variables.get(match[1])
        return to_javascript_string(value) if type(value) in (str, int, bool) else match[0]

    return VARIABLE.sub(substitute_variable, text)


def _to_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _to_identifier(label: str) -> str:
    return re.sub(r"^[^a-z]+|_+$", "", re.sub(r"[^a-z0-9]+", "_", label.lower())[:40])


def _make_unique_name(name: str, taken: Collection[str]) -> str:
    numbered = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in numbered if candidate not in taken)
