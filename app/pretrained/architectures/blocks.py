"""Builds the layers and blocks that the transformers' documents share. Their sizes are the model's args."""

from typing import Any

Json = dict[str, Any]

ENCODER, POOL, HEAD = "encoder", "pool", "head"
"""Every document has these names for its repeated block, for the layer that the head reads, and the head."""
WORDS, TOKEN_HEAD = "words", "lm_head"
"""A language model has these for its table of tokens, and for the head that scores each of them."""

_TANH_GELU = ("GELU", {"approximate": "tanh"})
ACTIVATIONS: dict[str, tuple[str, Json]] = {
    "gelu": ("GELU", {}),
    "gelu_new": _TANH_GELU,
    "gelu_fast": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
    "relu": ("ReLU", {}),
    "silu": ("SiLU", {}),
    "swish": ("SiLU", {}),
}
"""Gives the layer type and settings for each of transformers' names."""


def layer(name: str, kind: str, *inputs: str, **config: Any) -> Json:
    links = {"inputs": list(inputs)} if inputs else {}
    return {"name": name, "type": kind} | ({"config": config} if config else {}) | links


def block(*layers: Json) -> Json:
    return {"layers": [layer("x", "Input"), *layers]}


def norm(name: str) -> Json:
    return layer(name, "LayerNorm", eps="$eps")


def dropout(name: str) -> Json:
    return layer(name, "Dropout", p="$dropout")


def token_embeddings(*others: Json) -> Json:
    """Returns the block that looks up each token and its position, and then runs the other layers."""
    layers = token_lookups(padding_idx="$padding")
    return {"layers": [layer("x", "Input", dtype="int64"), *layers, *others, dropout("drop")]}


def token_lookups(**settings: Any) -> list[Json]:
    return [
        layer(WORDS, "Embedding", num_embeddings="$vocabulary", embedding_dim="$width", **settings),
        layer("positions", "PositionalEmbedding", max_length="$positions"),
    ]


def patch_embeddings() -> Json:
    return block(
        layer("patches", "Conv2d", out_channels="$width", kernel_size="$patch", stride="$patch"),
        layer("tokens", "PatchTokens", grid="$grid"),
        dropout("drop"),
    )


def post_norm_layer(activation: str) -> Json:
    """Returns an encoder layer that normalises after each shortcut, as BERT's does."""
    return block(
        *_attention(is_causal=False),
        layer("sum1", "Add", "drop1", "x"),
        norm("norm1"),
        *_feed_forward(activation),
        layer("sum2", "Add", "drop2", "norm1"),
        norm("norm2"),
    )


def pre_norm_layer(activation: str, *, is_causal: bool = False, is_scaled: bool = False) -> Json:
    """Returns an encoder layer that normalises before each part, as ViT's and GPT-2's do."""
    first = [*_attention(is_causal), *([layer("scale1", "LayerScale")] if is_scaled else [])]
    second = [*_feed_forward(activation), *([layer("scale2", "LayerScale")] if is_scaled else [])]
    return block(
        norm("norm1"),
        *first,
        layer("sum1", "Add", first[-1]["name"], "x"),
        norm("norm2"),
        *second,
        layer("sum2", "Add", second[-1]["name"], "sum1"),
    )


def _attention(is_causal: bool) -> list[Json]:
    settings = {"num_heads": "$heads", "dropout": "$dropout"} | ({"is_causal": True} if is_causal else {})
    return [layer("attention", "MultiheadAttention", **settings), dropout("drop1")]


def _feed_forward(activation: str) -> list[Json]:
    kind, settings = ACTIVATIONS[activation]
    return [
        layer("linear1", "Linear", out_features="$hidden"),
        layer("activation", kind, **settings),
        layer("linear2", "Linear", out_features="$width"),
        dropout("drop2"),
    ]


def first_token(activation: str | None = None) -> Json:
    """Returns the block that keeps the class token. With an activation, a dense layer and that follow."""
    dense = [layer("dense", "Linear", out_features="$width"), layer("activation", activation or "")]
    return block(layer("first", "Slice", stop=1), layer("token", "Flatten"), *(dense if activation else []))


def first_token_and_mean() -> Json:
    """Returns the block that joins the class token with the mean of the patches."""
    return block(
        *first_token()["layers"][1:],
        layer("patches", "Slice", "x", start=1),
        layer("mean", "Mean"),
        layer("joined", "Concat", "token", "mean"),
    )
