"""Loading and validating the configuration file and the environment variables."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, override

import yaml
from marshmallow import fields

from driftgauge.errors import InvalidRequest
from driftgauge.jobs.redis_url import validate_redis_url
from driftgauge.models.access import AccessPolicy
from driftgauge.models.catalog import (
    ENV_VARIABLE_BY_PREFIX,
    OPENTDB_URL,
    Catalog,
    build_embedder_field,
    build_model_field,
)
from driftgauge.monitoring.probes import build_probe_field
from driftgauge.monitoring.settings import MonitorConfig
from driftgauge.providers.builtin.classifier import CLASSIFIERS, ClassifierSettings
from driftgauge.providers.settings import EnvironmentVariableField, ModelSettings
from driftgauge.runs.request import RunLimits
from driftgauge.serialization.records import Record, load_record
from driftgauge.serialization.schema import (
    BoundedList,
    Integer,
    Json,
    Name,
    Number,
    Text,
    format_name_suggestion,
    reject_duplicates,
)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The `limits` section of the configuration file."""

    max_calls: Annotated[int, Integer(1, 10**9)] = RunLimits.max_calls
    max_tokens: Annotated[int, Integer(1, 10**15)] = RunLimits.max_tokens
    max_runs: Annotated[int, Integer(1, 1000)] = 32
    max_requests: Annotated[int, Integer(1, 1000)] = 128
    max_body_bytes: Annotated[int, Integer(1024, 2**32)] = 64 * 2**20
    max_body_seconds: Annotated[float, Number(0.1, 86_400)] = 120
    max_report_bytes: Annotated[int | None, Integer(1024, 2**34)] = None
    max_jobs: Annotated[int, Integer(1, 10_000)] = 1000
    job_expiry_seconds: Annotated[int, Integer(1, 10**8)] = 24 * 3600
    job_recovery_seconds: Annotated[float, Number(1, 3600)] = 30

    @property
    def report_bytes(self) -> int:
        """The size limit of a report: `max_report_bytes`, or a default based on the body limit."""
        return self.max_report_bytes or max(4 * self.max_body_bytes, 16 * 2**20)


@dataclass(frozen=True, kw_only=True)
class CallerConfig:
    """An entry of `callers`: one API key and its permissions."""

    key_env: Annotated[str, EnvironmentVariableField()]
    allow: Annotated[Sequence[str], BoundedList(Name())]
    models: Annotated[Sequence[str] | None, BoundedList(Name(), min_length=0)] = None
    max_calls_per_day: Annotated[int | None, Integer(0, 10**12)] = None

    def build_access_policy(self, caller_name: str) -> AccessPolicy:
        """Return the model permissions and daily quota of the caller called `name`."""
        return AccessPolicy(caller_name, self.models, self.max_calls_per_day)


def _build_mapping_field(value_field: fields.Field[Any]) -> fields.Dict:
    return fields.Dict(Name(), value_field)


@dataclass(frozen=True, kw_only=True, repr=False)  # repr could expose API keys
class ConfigFile:
    """The top-level keys of the configuration file."""

    models: Annotated[Mapping[str, ModelSettings], _build_mapping_field(build_model_field())] = (
        field(default_factory=dict)
    )
    embedders: Annotated[
        Mapping[str, ModelSettings], _build_mapping_field(build_embedder_field())
    ] = field(default_factory=dict)
    classifiers: Annotated[
        Mapping[str, ClassifierSettings], _build_mapping_field(Record(ClassifierSettings))
    ] = field(default_factory=dict)
    probes: Annotated[Mapping[str, Json], _build_mapping_field(build_probe_field())] = field(
        default_factory=dict
    )
    monitors: Annotated[
        Mapping[str, MonitorConfig], _build_mapping_field(Record(MonitorConfig))
    ] = field(default_factory=dict)
    callers: Annotated[Mapping[str, CallerConfig], _build_mapping_field(Record(CallerConfig))] = (
        field(default_factory=dict)
    )
    glove_path: Annotated[str | None, Text(allow_none=True)] = None
    opentdb_url: Annotated[str | None, fields.Url(require_tld=False, allow_none=True)] = None
    prometheus_url: Annotated[str | None, fields.Url(require_tld=False, allow_none=True)] = None
    limits: Limits = Limits()


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings(ConfigFile):
    """The configuration file combined with the settings from environment variables."""

    callers_by_key: Mapping[str, str]  # the caller's name, or "" for an unrestricted key
    allow_no_auth: bool
    redis_url: str | None

    @property
    def run_limits(self) -> RunLimits:
        return RunLimits(self.limits.max_calls, self.limits.max_tokens, self.limits.report_bytes)

    def build_catalog(self, workers: int = 1) -> Catalog:
        """Return the model catalog for one process, whose limits are divided among `workers`."""
        return Catalog(
            self.models,
            self.embedders,
            classifiers=self.classifiers,
            workers=workers,
            glove_path=Path(self.glove_path) if self.glove_path else None,
            opentdb_url=self.opentdb_url or os.environ.get("DRIFTGAUGE_OPENTDB_URL") or OPENTDB_URL,
        )


def read_settings(path: Path | None) -> Settings:
    """Return the settings from the YAML file at `path`, or the defaults if it is None.

    Raises:
        InvalidRequest: The file is unreadable or invalid. The message has the field path or line.
    """
    return parse_settings(_read_yaml(path) if path else {}, path.parent if path else Path())


def parse_settings(document: object, base_directory: Path = Path()) -> Settings:
    """Return the settings for `document`, resolving relative paths against `base_directory`.

    Raises:
        InvalidRequest: `document` or an environment variable is invalid.
    """
    config = load_record(ConfigFile, document)
    config = replace(
        config, monitors={k: v.resolve_paths(base_directory) for k, v in config.monitors.items()}
    )
    if config.glove_path:
        if not (glove := base_directory / Path(config.glove_path).expanduser()).is_file():
            raise InvalidRequest("glove_path", f"There is no file {glove}.")
        config = replace(config, glove_path=str(glove))
    config = replace(
        config, classifiers=dict(_resolve_classifier_paths(config.classifiers, base_directory))
    )
    if redis_url := os.environ.get("DRIFTGAUGE_REDIS_URL") or None:
        validate_redis_url(redis_url)
    settings = Settings(
        **vars(config),
        callers_by_key=_read_caller_names_by_api_key(config.callers),
        allow_no_auth=os.environ.get("DRIFTGAUGE_ALLOW_NO_AUTH", "").lower() in ("1", "true"),
        redis_url=redis_url,
    )
    _check_caller_models_exist(settings)
    return settings


def _resolve_classifier_paths(
    classifiers: Mapping[str, ClassifierSettings], base_directory: Path
) -> Iterator[tuple[str, ClassifierSettings]]:
    for name, settings in classifiers.items():
        if name in CLASSIFIERS:
            raise InvalidRequest(f"classifiers.{name}", "A built-in classifier has this name.")
        if settings.path:
            if not (path := base_directory / Path(settings.path).expanduser()).is_dir():
                raise InvalidRequest(f"classifiers.{name}.path", f"No such directory: {path}.")
            settings = replace(settings, path=str(path))
        yield name, settings


def _read_caller_names_by_api_key(callers: Mapping[str, CallerConfig]) -> dict[str, str]:
    """Return the caller name for each API key; keys from DRIFTGAUGE_API_KEYS map to an empty
    name.
    """
    unnamed_keys = os.environ.get("DRIFTGAUGE_API_KEYS", "").split(",")
    keys = dict.fromkeys(filter(None, map(str.strip, unnamed_keys)), "")
    for name, caller in callers.items():
        if (key := os.environ[caller.key_env].strip()) in keys:
            other = f"'{keys[key]}'" if keys[key] else "DRIFTGAUGE_API_KEYS"
            raise InvalidRequest(f"callers.{name}.key_env", f"{other} has the same key.")
        keys[key] = name
    return keys


def _check_caller_models_exist(settings: Settings) -> None:
    known = (
        {model.name for model in settings.build_catalog().list_configured_models()}
        if settings.callers
        else set()
    )
    for name, caller in settings.callers.items():
        for model in caller.models or ():
            if model not in known and model.partition("/")[0] not in ENV_VARIABLE_BY_PREFIX:
                message = f"'{model}' is not known. {format_name_suggestion(model, known)}"
                raise InvalidRequest(f"callers.{name}.models", message)


def _read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, _ConfigLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InvalidRequest("", str(error)) from None


class _ConfigLoader(yaml.SafeLoader):
    """Expands ${VAR} inside values, so that a variable cannot change the file's structure."""

    @override
    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        if "${" in node.value:
            node.value = re.sub(
                r"\$\{(\w+)\}", lambda m: _require_environment_variable(m[1], node), node.value
            )
            if not node.style and node.value:  # unquoted, so it may be a number
                node.tag = self.resolve(yaml.ScalarNode, node.value, (True, False))
        return node

    @override
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        for key, _ in node.value:
            if key.tag.endswith(":bool"):  # YAML 1.1 reads a scorer's `on` as true
                key.tag = self.DEFAULT_SCALAR_TAG
        reject_duplicates(f"line {node.start_mark.line + 1}", _iter_mapping_keys(node))
        return node


def _iter_mapping_keys(node: yaml.MappingNode) -> Iterator[str]:
    return (str(key.value) for key, _ in node.value)


def _require_environment_variable(name: str, node: yaml.Node) -> str:
    if name not in os.environ:
        raise InvalidRequest(f"line {node.start_mark.line + 1}", f"Set the variable {name}.")
    return os.environ[name]
