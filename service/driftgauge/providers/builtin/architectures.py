"""Map published tensors to CTranslate2 model specifications."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ctranslate2 import specs
from numpy.typing import NDArray
from scipy.fft import dct

from driftgauge.errors import Unmeasured
from driftgauge.hashing import create_rng
from driftgauge.providers.builtin.checkpoints import ModelConfig

# Below 127, because AVX2 sums pairs of 8-bit products in 16 bits with saturation.
MAX_QUANTIZED_WEIGHT = 96

type Tensor = NDArray[np.float32]
type WeightLoader = Callable[[str], Tensor]

ACTIVATIONS = {
    "gelu": specs.Activation.GELU,
    "gelu_new": specs.Activation.GELUTanh,
    "relu": specs.Activation.RELU,
}
# Each family's pooling layer, which reads the first token's state, and its output layer.
CLASSIFIER_HEAD_LAYERS = {
    "bert": ("pooler.dense", "classifier"),
    "roberta": ("classifier.dense", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "classifier.out_proj"),
}


def build_llama_spec(config: ModelConfig, load_weight: WeightLoader) -> Any:
    """Return the int8 spec of a Llama model with tied embeddings.

    A few channels of the hidden state are very large, and would use the whole 8-bit range. An
    orthogonal rotation spreads them across all channels. The model's function is unchanged, because
    RMS normalization commutes with the rotation once its gain is folded into the next matrix.
    """
    spec = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        num_heads_kv=config["num_key_value_heads"],
        activation=specs.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config["rope_theta"],
    )
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.config.bos_token, spec.config.eos_token = "<|im_start|>", "<|im_end|>"
    spec.config.unk_token = "<|endoftext|>"
    hidden_size = config["hidden_size"]
    signs = np.array(create_rng("rotation").choices([-1, 1], k=hidden_size), np.float32)
    ones = np.ones(hidden_size, np.float32)

    def rotate_matrix(matrix: Tensor) -> Tensor:
        return np.asarray(dct(matrix * signs, norm="ortho"))

    def load_input_projection(norm: str, *names: str) -> Tensor:
        matrix = np.concatenate([load_weight(f"{name}.weight") for name in names])
        return rotate_matrix(matrix * load_weight(f"{norm}.weight"))

    def load_output_projection(name: str) -> Tensor:
        return np.ascontiguousarray(rotate_matrix(load_weight(f"{name}.weight").T).T)

    decoder = spec.decoder
    decoder.scale_embeddings = False
    _set_quantized_weight(
        decoder.embeddings, rotate_matrix(load_weight("model.embed_tokens.weight"))
    )
    decoder.layer_norm.gamma = ones
    _set_quantized_weight(
        decoder.projection, load_input_projection("model.norm", "model.embed_tokens")
    )
    for index, layer in enumerate(decoder.layer):
        prefix = f"model.layers.{index}"
        attention, ffn = layer.self_attention, layer.ffn
        attention.layer_norm.gamma = ffn.layer_norm.gamma = ones
        parts = (f"{prefix}.self_attn.{part}_proj" for part in "qkv")
        _set_quantized_weight(
            attention.linear[0], load_input_projection(f"{prefix}.input_layernorm", *parts)
        )
        _set_quantized_weight(
            attention.linear[1], load_output_projection(f"{prefix}.self_attn.o_proj")
        )
        norm = f"{prefix}.post_attention_layernorm"
        _set_quantized_weight(ffn.linear_0, load_input_projection(norm, f"{prefix}.mlp.gate_proj"))
        _set_quantized_weight(
            ffn.linear_0_noact, load_input_projection(norm, f"{prefix}.mlp.up_proj")
        )
        _set_quantized_weight(ffn.linear_1, load_output_projection(f"{prefix}.mlp.down_proj"))
    return spec


def _set_quantized_weight(layer: Any, matrix: Tensor) -> None:
    """Set the weight of `layer` to `matrix` in int8, with one scale per row."""
    layer.weight_scale = MAX_QUANTIZED_WEIGHT / np.abs(matrix).max(axis=1)
    layer.weight = np.rint(matrix * layer.weight_scale[:, None]).astype(np.int8)


def build_bert_spec(
    config: ModelConfig, load_weight: WeightLoader, *, is_classifier: bool = False
) -> Any:
    """Return the float32 spec of a BERT-family encoder; int8 would shift cosines by about 0.01.

    Raises:
        Unmeasured: The position embeddings or the activation are unsupported.
    """

    def set_linear(target: Any, *names: str) -> None:
        target.weight = np.concatenate([load_weight(f"{name}.weight") for name in names])
        target.bias = np.concatenate([load_weight(f"{name}.bias") for name in names])

    def set_layer_norm(target: Any, name: str) -> None:
        target.gamma = load_weight(f"{name}.LayerNorm.weight")
        target.beta = load_weight(f"{name}.LayerNorm.bias")

    positions = config.get("position_embedding_type", "absolute")
    if positions != "absolute" or config["hidden_act"] not in ACTIVATIONS:
        description = f"{positions} positions and {config['hidden_act']}"
        raise Unmeasured("unsupported_model", f"An encoder with {description} cannot be run.")
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=ACTIVATIONS[config["hidden_act"]],
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = load_weight("embeddings.word_embeddings.weight")
    # Every token has type 0, so that embedding is added to the position embeddings.
    encoder.position_encodings.encodings = (
        load_weight("embeddings.position_embeddings.weight")[get_position_offset(config) :]
        + load_weight("embeddings.token_type_embeddings.weight")[0]
    )
    set_layer_norm(encoder.layernorm_embedding, "embeddings")
    for index, layer in enumerate(encoder.layer):
        prefix = f"encoder.layer.{index}"
        attention, ffn = layer.self_attention, layer.ffn
        parts = (f"{prefix}.attention.self.{part}" for part in ("query", "key", "value"))
        set_linear(attention.linear[0], *parts)
        set_linear(attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(attention.layer_norm, f"{prefix}.attention.output")
        set_linear(ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(ffn.layer_norm, f"{prefix}.output")
    spec = specs.TransformerEncoderModelSpec(encoder, pooling_layer=is_classifier)
    if is_classifier:
        set_linear(spec.pooler_dense, CLASSIFIER_HEAD_LAYERS[config["model_type"]][0])
    spec.config.layer_norm_epsilon = config.get("layer_norm_eps", 1e-12)
    return spec


def get_position_offset(config: ModelConfig) -> int:
    """Return the first position id: 0 for BERT, and `pad_token_id` + 1 for RoBERTa."""
    return 0 if config["model_type"] == "bert" else int(config.get("pad_token_id", 1)) + 1
