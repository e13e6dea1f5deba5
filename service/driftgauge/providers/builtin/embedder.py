"""The built-in embedders: sentence-transformers' MiniLM models, in float32 on CTranslate2."""

import asyncio
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, override

import numpy as np

from driftgauge.errors import Unmeasured
from driftgauge.providers.base import Abilities, Embedder
from driftgauge.providers.builtin.batcher import WORKER_COUNT, Window, WindowBatcher
from driftgauge.providers.builtin.checkpoints import HubCheckpoint
from driftgauge.providers.builtin.loader import LazyModelLoader
from driftgauge.providers.settings import FREE, ModelSettings, Price, Timeout
from driftgauge.providers.types import Vector, build_empty_text_error
from driftgauge.serialization.records import Always
from driftgauge.serialization.schema import Choice, Json
from driftgauge.text.signals.language import ENGLISH, is_outside_languages

AUTO = "auto"  # `builtin` for English, and `multilingual` for other languages
BATCH_TOKENS = 320  # larger batches exceed the CPU cache, and are no faster

NON_LATIN_LETTER = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
# The languages on which the multilingual model was trained.
MULTILINGUAL_LANGUAGES = """ar bg ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka
    ko ku lt lv mk mn mr ms my nl no pl pt ro ru sk sl sq sr sv th tr uk ur vi zh"""


@dataclass(frozen=True)
class SentenceModel:
    checkpoint: HubCheckpoint
    window_tokens: int  # the input size, including the two special tokens
    unknown_token: str
    languages: Collection[str]


MODELS = {
    "builtin": SentenceModel(
        HubCheckpoint("sentence-transformers/all-MiniLM-L6-v2"), 256, "[UNK]", ENGLISH
    ),
    "multilingual": SentenceModel(
        HubCheckpoint("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
        128,
        "<unk>",
        MULTILINGUAL_LANGUAGES.split(),
    ),
}


@dataclass(frozen=True, kw_only=True)
class LocalEmbedderSettings(ModelSettings):
    provider: Annotated[Always[str], Choice(["local"])] = "local"
    timeout_seconds: Timeout = None
    price: Price | None = FREE
    model: Annotated[str, Choice(MODELS, "`builtin` reads English only.")] = "builtin"


class LocalEmbedder(Embedder):
    """The `local` embedder, which runs a MiniLM model in this process."""

    Settings: ClassVar[type[LocalEmbedderSettings]] = LocalEmbedderSettings
    abilities = Abilities(local=True)

    def __init__(self, settings: LocalEmbedderSettings) -> None:
        super().__init__(settings)
        self.model = MODELS[settings.model]
        self._loader = LazyModelLoader(lambda: SentenceEncoder(self.model))
        self._batcher = WindowBatcher(
            lambda windows: self._loader.model.encode_batch(windows), BATCH_TOKENS
        )

    @property
    @override
    def identity(self) -> Json:
        return {"provider": "local", **self.model.checkpoint.identity}

    @override
    def fetch(self) -> None:
        """Download and convert the model, so that it needs no network later."""
        from driftgauge.providers.builtin.conversion import ensure_converted_model

        ensure_converted_model(self.model.checkpoint)

    @override
    async def embed(
        self, texts: Sequence[str], owner: Hashable = None
    ) -> list[Vector | Unmeasured]:
        try:
            windows_by_text = await self._loader.map_with_model(
                SentenceEncoder.split_into_windows, texts, len
            )
        except Unmeasured as failure:
            return [failure] * len(texts)
        windows = {
            window
            for text_windows in windows_by_text
            if isinstance(text_windows, list)
            for window in text_windows
        }
        vectors = await self._batcher.encode_windows(windows, owner)
        return await asyncio.to_thread(
            lambda: [
                _pool_window_vectors(text_windows, vectors) for text_windows in windows_by_text
            ]
        )


class SentenceEncoder:
    """A loaded embedding model and its tokenizer. All methods block."""

    def __init__(self, model: SentenceModel) -> None:
        from ctranslate2 import Encoder
        from tokenizers import Tokenizer

        from driftgauge.providers.builtin.conversion import ensure_converted_model

        self._model, directory = model, ensure_converted_model(model.checkpoint)
        self._tokenizer = Tokenizer.from_file(model.checkpoint.get_file("tokenizer.json")).compile()
        self._unsupported_token_ids = {self._tokenizer.token_to_id(model.unknown_token)}
        if model.languages == ENGLISH:
            vocabulary = self._tokenizer.get_vocab().items()
            self._unsupported_token_ids |= {
                token_id for token, token_id in vocabulary if NON_LATIN_LETTER.search(token)
            }
        self._encoder = Encoder(str(directory), inter_threads=WORKER_COUNT, intra_threads=1)

    def split_into_windows(self, text: str) -> list[Window] | Unmeasured:
        """Return the token windows of `text`, or Unmeasured if it is empty or unsupported."""
        opening, *ids, closing = self._tokenizer.encode(
            text, encode_special_tokens=True, padding=None, truncation=None
        ).ids
        if not ids:
            return build_empty_text_error()
        unsupported_count = sum(token_id in self._unsupported_token_ids for token_id in ids)
        is_unsupported = 2 * unsupported_count >= len(ids)
        if is_unsupported or is_outside_languages(self._model.languages, text):
            alternative = "`multilingual`" if self._model.languages == ENGLISH else "a hosted one"
            detail = f"The embedder cannot read most of this text. Set `embedder` to {alternative}."
            return Unmeasured("unreadable_text", detail, by="subject")
        step = self._model.window_tokens - 2
        return [
            (opening, *ids[start : start + step], closing) for start in range(0, len(ids), step)
        ]

    def encode_batch(self, windows: list[Window]) -> list[Vector]:
        """Return the mean-pooled unit vector of each window."""
        output = self._encoder.forward_batch([list(window) for window in windows])
        states = zip(windows, np.array(output.last_hidden_state), strict=True)
        return [_normalize_vector(state[: len(window)].mean(axis=0)) for window, state in states]


def _pool_window_vectors(
    windows: list[Window] | Unmeasured, vectors: dict[Window, Vector]
) -> Vector | Unmeasured:
    """Return the normalized mean of the windows' vectors, weighted by their text tokens."""
    if isinstance(windows, Unmeasured):
        return windows
    return _normalize_vector(
        np.sum([vectors[window] * (len(window) - 2) for window in windows], axis=0)
    )


def _normalize_vector(vector: Vector) -> Vector:
    return vector / np.linalg.norm(vector)
