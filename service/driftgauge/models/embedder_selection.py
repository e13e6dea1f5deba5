"""Resolve the embedder `auto` to the built-in one that supports the texts' language."""

import asyncio
from collections.abc import Iterable, Sequence

from driftgauge.models.catalog import Catalog
from driftgauge.models.session import Session
from driftgauge.providers.builtin.embedder import AUTO, MODELS
from driftgauge.serialization.schema import Json
from driftgauge.text.signals.language import ENGLISH, is_outside_languages

MULTILINGUAL = "multilingual"
SHORT_TEXT_CHARACTERS = 200


async def select_embedder_by_language(session: Session, name: str, texts: Sequence[str]) -> str:
    """Return the embedder to use for `texts`, which are compared with each other."""
    [chosen] = await select_embedders_by_language(session, name, [texts])
    return chosen


async def select_embedders_by_language(
    session: Session, name: str, text_groups: Sequence[Sequence[str]]
) -> list[str]:
    """Return the embedder to use for each group of texts.

    That is `name`, unless it is `auto` and the group has non-English text. Then it is
    `multilingual`, and a note is added to `session`.
    """
    if not _is_auto_selection_enabled(session.catalog, name):
        return [name] * len(text_groups)
    non_english_flags = await asyncio.to_thread(lambda: [*map(_has_non_english_text, text_groups)])
    if any(non_english_flags):
        model = session.catalog.get_embedder(MULTILINGUAL).identity.get("model")
        session.add_note(
            f"Where a text was not in English, the embedder was {MULTILINGUAL} ({model})"
        )
    return [MULTILINGUAL if is_non_english else name for is_non_english in non_english_flags]


def get_embedder_identity(catalog: Catalog, name: str, texts: Iterable[str]) -> Json:
    """Return the identity of the embedders that `name` selects for `texts`. Blocks."""
    identity = catalog.get_embedder(name).identity
    if _is_auto_selection_enabled(catalog, name) and any(
        is_outside_languages(ENGLISH, text) for text in texts
    ):
        return {**identity, "other_languages": catalog.get_embedder(MULTILINGUAL).identity}
    return identity


def _is_auto_selection_enabled(catalog: Catalog, name: str) -> bool:
    """Return whether `name` is `auto` and the operator has not replaced the default."""
    english_model = MODELS["builtin"].checkpoint.name
    return name == AUTO and catalog.get_embedder(name).identity.get("model") == english_model


def _has_non_english_text(texts: Sequence[str]) -> bool:
    """Return whether any text is not English. Short texts are also checked when joined."""
    if any(is_outside_languages(ENGLISH, text) for text in texts):
        return True
    return sum(map(len, texts)) <= SHORT_TEXT_CHARACTERS and is_outside_languages(
        ENGLISH, "\n".join(texts)
    )
