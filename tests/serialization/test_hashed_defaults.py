"""Hashes omit fields that have their default, so changing a default leaves signatures unchanged.

Old and new scores would then be paired although they differ. hashed_defaults.json pins every
default other than None, so that such a change cannot go unnoticed.
"""

import dataclasses
import json
from pathlib import Path
from typing import get_args, get_type_hints

from driftgauge.core import Case
from driftgauge.evaluations.registry import EVALUATION_KINDS
from driftgauge.models.catalog import BUILTIN_CHAT_PROVIDERS, BUILTIN_EMBEDDING_PROVIDERS
from driftgauge.providers.settings import ModelSettings
from driftgauge.scorers.registry import SCORERS
from driftgauge.serialization.records import to_json_value

PINNED_PATH = Path(__file__).with_name("hashed_defaults.json")
PINNED_DEFAULTS = json.loads(PINNED_PATH.read_text())


def iter_dataclass_types(hint):
    """Yield the dataclasses in the type `hint`, including those in unions and containers."""
    if dataclasses.is_dataclass(hint):
        yield hint
    for argument in get_args(hint):
        yield from iter_dataclass_types(argument)


def iter_defaults(path, record_type, ignored_fields=()):
    """Yield the path and JSON value of each default in `record_type` and its nested dataclasses."""
    hints = get_type_hints(record_type)
    for field in dataclasses.fields(record_type):
        if field.name in ignored_fields:
            continue
        field_path = f"{path}.{field.name}"
        has_factory = field.default_factory is not dataclasses.MISSING
        default = field.default_factory() if has_factory else field.default
        if default is not None and default is not dataclasses.MISSING:
            yield field_path, to_json_value(default)
        for nested_type in iter_dataclass_types(hints[field.name]):
            yield from iter_defaults(field_path, nested_type)


def collect_hashed_defaults():
    """Return the defaults of cases, requests, scorer options and provider settings, by path."""
    defaults = dict(iter_defaults("case", Case))
    for name, kind in EVALUATION_KINDS.items():
        if kind.evaluation_type.__module__.startswith("driftgauge."):
            # The fields of a case are pinned once, above.
            defaults.update(
                iter_defaults(f"request.{name}", kind.evaluation_type.Request, ["cases"])
            )
    for name, scorer in SCORERS.items():
        if scorer.__module__.startswith("driftgauge."):
            defaults.update(iter_defaults(f"scorer.{name}", scorer.Options))
    # Timeouts, retries and rate limits are not part of a model's identity.
    operational_fields = [field.name for field in dataclasses.fields(ModelSettings)]
    for role, providers in (
        ("chat", BUILTIN_CHAT_PROVIDERS),
        ("embedder", BUILTIN_EMBEDDING_PROVIDERS),
    ):
        for name, provider in providers.items():
            defaults.update(iter_defaults(f"{role}.{name}", provider.Settings, operational_fields))
    return defaults


def test_pinned_defaults_are_unchanged():
    defaults = collect_hashed_defaults()
    changes = {
        path: f"{pinned!r} -> {defaults.get(path)!r}"
        for path, pinned in PINNED_DEFAULTS.items()
        if defaults.get(path) != pinned
    }
    assert not changes, (
        f"These defaults changed, but the hashes that omit them did not: {changes}. Raise the "
        "scorer's `version`, or add a version to the evaluation's test or the provider's identity, "
        f"so that old scores are not paired with new ones. Then update {PINNED_PATH.name}."
    )


def test_every_hashed_default_is_pinned():
    defaults = collect_hashed_defaults()
    unpinned = {path: value for path, value in defaults.items() if path not in PINNED_DEFAULTS}
    assert not unpinned, (
        f"Add these defaults to {PINNED_PATH.name}: {json.dumps(unpinned)}. If a field existed "
        "with the default None, or a new field's default changes scores, raise the `version` too."
    )
