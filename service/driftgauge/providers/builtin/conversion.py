"""Convert published weights and tokenizers to CTranslate2's format, without torch."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy, for safetensors)
import numpy as np
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from tokenizers import Tokenizer

from driftgauge.cache import ensure_cache_directory
from driftgauge.errors import Unmeasured
from driftgauge.providers.builtin import architectures
from driftgauge.providers.builtin.architectures import CLASSIFIER_HEAD_LAYERS, Tensor, WeightLoader
from driftgauge.providers.builtin.checkpoints import Checkpoint, ModelConfig, read_config
from driftgauge.serialization.schema import Json

CONVERSION_VERSION = 2  # increment when conversion changes, to invalidate cached results


def read_tokenizer(checkpoint: Checkpoint, config: ModelConfig) -> Tokenizer:
    """Return the tokenizer from tokenizer.json, or build it from the vocabulary files."""
    try:
        return Tokenizer.from_file(checkpoint.get_file("tokenizer.json"))
    except Unmeasured:  # older models have no tokenizer.json
        build_config = (
            _build_wordpiece_config if config["model_type"] == "bert" else _build_bpe_config
        )
        return Tokenizer.from_str(json.dumps({"version": "1.0", **build_config(checkpoint)}))


def _build_wordpiece_config(checkpoint: Checkpoint) -> Json:
    lines = checkpoint.get_file("vocab.txt").read_text("utf-8").removesuffix("\n").split("\n")
    ids = {token: token_id for token_id, token in enumerate(lines)}
    options = json.loads(checkpoint.get_file("tokenizer_config.json").read_bytes())
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": options.get("tokenize_chinese_chars", True),
            "strip_accents": options.get("strip_accents"),
            "lowercase": options.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "vocab": ids,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", ids["[CLS]"]],
            "sep": ["[SEP]", ids["[SEP]"]],
        },
    }


def _build_bpe_config(checkpoint: Checkpoint) -> Json:
    ids = json.loads(checkpoint.get_file("vocab.json").read_bytes())
    lines = checkpoint.get_file("merges.txt").read_text("utf-8").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    spacing = {"add_prefix_space": False, "trim_offsets": True}
    return {
        "pre_tokenizer": {"type": "ByteLevel", **spacing},
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
        "post_processor": {
            "type": "RobertaProcessing",
            "cls": ["<s>", ids["<s>"]],
            "sep": ["</s>", ids["</s>"]],
            **spacing,
        },
    }


def ensure_converted_model(checkpoint: Checkpoint) -> Path:
    """Return the directory of a converted chat model or embedder, converting it once."""
    return _ensure_conversion(checkpoint, _convert_chat_or_embedding_model)


def ensure_converted_classifier(checkpoint: Checkpoint, config: ModelConfig) -> Path:
    """Return the directory of a converted classifier, converting it once.

    The directory also has tokenizer.json, and the output layer in head.safetensors.
    """
    return _ensure_conversion(checkpoint, partial(_convert_classifier, config))


def _ensure_conversion(checkpoint: Checkpoint, convert: Callable[[Checkpoint, Path], None]) -> Path:
    root = Path(constants.HF_HOME, "driftgauge", checkpoint.name)
    try:
        return ensure_cache_directory(
            root / f"{checkpoint.revision}-{CONVERSION_VERSION}", partial(convert, checkpoint)
        )
    except (SafetensorError, KeyError, ValueError) as error:
        detail = f"The files of {checkpoint.name} are damaged or incomplete: {error!r}."
        raise Unmeasured("unsupported_model", detail) from error


def _convert_chat_or_embedding_model(checkpoint: Checkpoint, directory: Path) -> None:
    config = read_config(checkpoint)
    build_spec = (
        architectures.build_llama_spec
        if config["model_type"] == "llama"
        else architectures.build_bert_spec
    )
    tokenizer = Tokenizer.from_file(checkpoint.get_file("tokenizer.json"))
    _save_spec(build_spec(config, _create_weight_loader(checkpoint)), config, tokenizer, directory)


def _convert_classifier(config: ModelConfig, checkpoint: Checkpoint, directory: Path) -> None:
    load_weight, tokenizer = _create_weight_loader(checkpoint), read_tokenizer(checkpoint, config)
    _save_spec(
        architectures.build_bert_spec(config, load_weight, is_classifier=True),
        config,
        tokenizer,
        directory,
    )
    output_layer = CLASSIFIER_HEAD_LAYERS[config["model_type"]][1]
    head = {part: load_weight(f"{output_layer}.{part}") for part in ("weight", "bias")}
    (directory / "head.safetensors").write_bytes(save(head))
    (directory / "tokenizer.json").write_bytes(tokenizer.to_str().encode())


def _save_spec(spec: Any, config: ModelConfig, tokenizer: Tokenizer, directory: Path) -> None:
    get_token = tokenizer.compile().id_to_token
    spec.register_vocabulary(
        [get_token(token_id) or f"<unused {token_id}>" for token_id in range(config["vocab_size"])]
    )
    spec.validate()
    spec.optimize()
    spec.save(str(directory))


def _create_weight_loader(checkpoint: Checkpoint) -> WeightLoader:
    tensors: Any = safe_open(checkpoint.get_file("model.safetensors"), "numpy")
    print(f"Converting {checkpoint.name}, once.", file=sys.stderr, flush=True)
    stored_names = {_normalize_tensor_name(name): name for name in tensors.keys()}  # noqa: SIM118

    def load_weight(name: str) -> Tensor:
        return np.asarray(tensors.get_tensor(stored_names[name]), np.float32)

    return load_weight


def _normalize_tensor_name(name: str) -> str:
    """Strip the encoder prefix from `name`, and replace legacy LayerNorm parameter names."""
    name = name.removeprefix("bert.").removeprefix("roberta.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
