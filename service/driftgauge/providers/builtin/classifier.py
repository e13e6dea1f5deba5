"""BERT-family sequence classifiers on CTranslate2."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from marshmallow import ValidationError, fields, validate
from numpy.typing import NDArray

from driftgauge.errors import Unmeasured
from driftgauge.providers.builtin.batcher import WORKER_COUNT, Window, WindowBatcher
from driftgauge.providers.builtin.checkpoints import (
    Checkpoint,
    DirectoryCheckpoint,
    HubCheckpoint,
    ModelConfig,
    read_config,
)
from driftgauge.providers.builtin.loader import LazyModelLoader
from driftgauge.serialization.schema import BoundedList, Json
from driftgauge.text.signals.language import ENGLISH, is_outside_languages

BATCH_TOKENS = 512
# A long text is split into short windows, because a long window dilutes a single sentence.
WINDOW_TOKENS, STRIDE_TOKENS = 128, 96

type Logits = NDArray[np.float32]


def _build_pattern_field(pattern: str, expected: str) -> fields.String:
    return fields.String(validate=validate.Regexp(rf"{pattern}\Z", error=f"Must be {expected}."))


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings:
    """A BERT, RoBERTa or XLM-RoBERTa sequence classifier, with weights in safetensors."""

    model: Annotated[
        str | None,
        _build_pattern_field(r"(\w[\w.-]*/)?\w[\w.-]*", "a model name on the Hugging Face Hub"),
    ] = None
    revision: Annotated[
        str | None, _build_pattern_field("[0-9a-f]{40}", "a 40-digit commit hash")
    ] = None
    path: Annotated[str | None, "A local directory, instead of `model`."] = None
    languages: Annotated[
        Sequence[str], BoundedList(_build_pattern_field("[a-z]{2}", "an ISO 639-1 code"))
    ] = ENGLISH
    precision: Literal["float32", "int8"] = "float32"

    def __post_init__(self) -> None:
        if (self.model is None) == (self.path is None):
            raise ValidationError("Set either `model` (a Hub name) or `path` (a directory).")
        if self.path and self.revision:
            raise ValidationError("`revision` cannot be combined with `path`.", "revision")


CLASSIFIERS = {
    "entailment": ClassifierSettings(model="cross-encoder/nli-MiniLM2-L6-H768", precision="int8"),
    "toxicity": ClassifierSettings(model="unitary/toxic-bert"),
}


class LocalClassifier:
    """A classifier that runs in this process, and is loaded on first use."""

    def __init__(self, settings: ClassifierSettings) -> None:
        self.settings = settings
        self._checkpoint: Checkpoint = (
            HubCheckpoint(settings.model, settings.revision)
            if settings.model
            else DirectoryCheckpoint(Path(settings.path or ""))
        )
        self._loader = LazyModelLoader(
            lambda: ClassifierEncoder(self.fetch(), self._config, settings)
        )
        # Padding and neighbouring rows move a window's float32 activations by about 1e-6, which
        # int8 quantization amplifies to 0.004 in the logits. So int8 encodes each window alone.
        batch_tokens = BATCH_TOKENS if settings.precision == "float32" else 0
        self._batcher = WindowBatcher(
            lambda windows: self._loader.model.compute_window_logits(windows), batch_tokens
        )

    @property
    def identity(self) -> Json:
        """The revision and precision, for signatures. Blocks to download or hash files."""
        return {**self._checkpoint.identity, "precision": self.settings.precision}

    @cached_property
    def labels(self) -> list[str]:
        """The class labels in logit order. Blocks if config.json must be downloaded."""
        label_by_id = self._config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [label_by_id[label_id] for label_id in sorted(label_by_id, key=int)]

    @cached_property
    def _config(self) -> ModelConfig:
        from driftgauge.providers.builtin.architectures import CLASSIFIER_HEAD_LAYERS

        config = read_config(self._checkpoint)
        architectures = config.get("architectures") or ["ForSequenceClassification"]
        if (
            config.get("model_type") not in CLASSIFIER_HEAD_LAYERS
            or "SequenceClassification" not in architectures[0]
        ):
            detail = f"It is a {architectures[0]}, and not a BERT or RoBERTa sequence classifier."
            raise Unmeasured("unsupported_model", detail)
        return config

    def fetch(self) -> Path:
        """Download and convert the model, so that it needs no network later."""
        from driftgauge.providers.builtin.conversion import ensure_converted_classifier

        return ensure_converted_classifier(self._checkpoint, self._config)

    async def ensure_loaded(self) -> None:
        """Load the model if necessary. Raises Unmeasured if that fails."""
        await self._loader.map_with_model(lambda *_: None, [""], len)

    async def classify_text_windows(
        self, text: str, owner: Hashable
    ) -> Mapping[str, NDArray[np.float64]]:
        """Return each label's probabilities, one per window of `text`.

        `owner` identifies the request, for fair scheduling.

        Raises:
            Unmeasured: The language is unsupported, or the model cannot be loaded.
        """
        from scipy.special import expit, softmax

        logits = await self._compute_logits(
            ClassifierEncoder.split_into_windows, [text], len, owner
        )
        is_multi_label = self._config.get("problem_type") == "multi_label_classification"
        probabilities = (
            expit(logits) if is_multi_label or len(self.labels) == 1 else softmax(logits, axis=1)
        )
        return dict(zip(self.labels, probabilities.astype(float).T, strict=True))

    async def compute_pair_logits(
        self, pairs: Sequence[tuple[str, str]], owner: Hashable
    ) -> Logits:
        """Return a row of logits for each (premise, claim) pair.

        Raises:
            Unmeasured: A claim is too long, or the model cannot be loaded.
        """
        return await self._compute_logits(
            ClassifierEncoder.build_pair_window, pairs, lambda pair: len(pair[0]), owner
        )

    async def _compute_logits[T](
        self,
        build_windows: Callable[[ClassifierEncoder, T], list[Window]],
        inputs: Sequence[T],
        get_size: Callable[[T], int],
        owner: Hashable,
    ) -> Logits:
        windows = [
            window
            for input_windows in await self._loader.map_with_model(build_windows, inputs, get_size)
            for window in input_windows
        ]
        logits_by_window = await self._batcher.encode_windows(set(windows), owner)
        return np.array([logits_by_window[window] for window in windows])


class ClassifierEncoder:
    """A loaded classifier and its tokenizer. All methods block."""

    def __init__(self, directory: Path, config: ModelConfig, settings: ClassifierSettings) -> None:
        from ctranslate2 import Encoder
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        from driftgauge.providers.builtin.architectures import get_position_offset

        self._languages = settings.languages
        self._max_tokens: int = config["max_position_embeddings"] - get_position_offset(config)
        self._tokenizer = Tokenizer.from_file(directory / "tokenizer.json").compile()
        self._head = load_file(directory / "head.safetensors")
        self._encoder = Encoder(
            str(directory),
            compute_type=settings.precision,
            inter_threads=WORKER_COUNT,
            intra_threads=1,
        )

    def split_into_windows(self, text: str) -> list[Window]:
        """Return `text` as one token window if it fits, and otherwise as overlapping ones."""
        if is_outside_languages(self._languages, text):
            detail = f"The classifier reads only these languages: {', '.join(self._languages)}."
            raise Unmeasured("unreadable_text", detail, by="subject")
        opening, *ids, closing = all_ids = self._tokenize_text(text)
        if len(all_ids) <= self._max_tokens:
            return [all_ids]
        size = min(WINDOW_TOKENS, self._max_tokens - 2)
        starts = [
            *range(0, len(ids) - size, size * STRIDE_TOKENS // WINDOW_TOKENS),
            len(ids) - size,
        ]
        return [(opening, *ids[start : start + size], closing) for start in starts]

    def build_pair_window(self, pair: tuple[str, str]) -> list[Window]:
        """Return one window in RoBERTa's pair format, truncating the premise to fit."""
        premise, claim = map(self._tokenize_text, pair)
        max_claim_tokens = self._max_tokens - WINDOW_TOKENS
        if len(claim) > max_claim_tokens:
            detail = f"A sentence has over {max_claim_tokens} tokens, too many to compare."
            raise Unmeasured("too_long", detail, by="subject")
        closing = claim[-1]
        return [(*premise[:-1][: self._max_tokens - len(claim) - 1], closing, closing, *claim[1:])]

    def compute_window_logits(self, windows: list[Window]) -> list[Logits]:
        """Return the logits of each window."""
        output = self._encoder.forward_batch([list(window) for window in windows])
        weight, bias = self._head["weight"], self._head["bias"]
        return [(weight * pooled).sum(axis=1) + bias for pooled in np.array(output.pooler_output)]

    def _tokenize_text(self, text: str) -> Window:
        encode = self._tokenizer.encode
        return tuple(encode(text, encode_special_tokens=True, padding=None, truncation=None).ids)
