"""Adapts GPT-2, as a language model or an encoder of texts."""

from dataclasses import replace

from app.pretrained.architectures.base import Architecture, Source
from app.pretrained.architectures.blocks import (
    ENCODER,
    HEAD,
    TOKEN_HEAD,
    WORDS,
    Json,
    dropout,
    pre_norm_layer,
    token_lookups,
)


class Gpt2(Architecture):
    model_type, class_prefix, prefix, takes = "gpt2", "GPT2", "transformer", "text"
    settings = {
        "width": ("n_embd", 768),
        "depth": ("n_layer", 12),
        "heads": ("n_head", 12),
        "hidden": ("n_inner", None),
        "activation": ("activation_function", "gelu_new"),
        "eps": ("layer_norm_epsilon", 1e-5),
        "vocabulary": ("vocab_size", 50257),
        "positions": ("n_positions", 1024),
    }
    fixed = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
    names, layer_prefix = {WORDS: "wte", "positions": "wpe", "norm": "ln_f"}, "h"
    layer_names = {
        "norm1": "ln_1",
        "attention.in_proj": "attn.c_attn",
        "attention.out_proj": "attn.c_proj",
        "norm2": "ln_2",
        "linear1": "mlp.c_fc",
        "linear2": "mlp.c_proj",
    }
    head_names = {HEAD: "score", TOKEN_HEAD: "lm_head"}
    writer = "GPT2LMHeadModel"
    has_final_norm, has_head_bias = True, False

    def sizes(self, config: Json) -> Json:
        sizes = super().sizes(config)
        return sizes | {"hidden": sizes["hidden"] or 4 * sizes["width"]}

    def blocks(self, activation: str) -> Json:
        return {"EncoderLayer": pre_norm_layer(activation, is_causal=True)}

    def embeddings(self) -> list[Json]:
        # They are in no block, since a layer can share weights only with one beside it.
        return [*token_lookups(padding_idx="$padding"), dropout("drop")]

    def pooling(self, *, for_classifier: bool) -> Json | str:
        return "LastPosition" if for_classifier else "Mean"

    def source(self, name: str, config: Json) -> Source:
        # Its dense layers are stored as inputs × outputs.
        return replace(super().source(name, config), is_transposed=name.startswith(ENCODER))
