"""The benchmark's models as a user of JAX would write them, with channels last.

Each takes its weights by the engine's names, a batch, and a random key while it trains. Batch norm's
running statistics are not updated, which spares the peer a little work.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
from jax import lax, nn
from jax import numpy as jnp

Weights = Mapping[str, Any]
EPSILON = 1e-5


def _linear(weights: Weights, name: str, x: Any) -> Any:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _conv(weights: Weights, name: str, x: Any, stride: int = 1) -> Any:
    kernel = weights[f"{name}.weight"]
    padding = [(len(kernel) // 2,) * 2] * 2
    y = lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, ("NHWC", "HWIO", "NHWC"))
    return y + weights[f"{name}.bias"] if f"{name}.bias" in weights else y


def _max_pool(x: Any, size: int, padding: int = 0) -> Any:
    edges = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), edges)


def _norm(weights: Weights, name: str, x: Any, mean: Any, variance: Any) -> Any:
    return (x - mean) * lax.rsqrt(variance + EPSILON) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def mlp(weights: Weights, x: Any, key: Any) -> Any:
    return _linear(weights, "head", nn.relu(_linear(weights, "fc2", nn.relu(_linear(weights, "fc1", x)))))


def cnn(weights: Weights, x: Any, key: Any) -> Any:
    for name in ("conv1", "conv2"):
        x = _max_pool(nn.relu(_conv(weights, name, x)), 2)
    flat = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return _linear(weights, "head", nn.relu(_linear(weights, "fc", flat)))


def resnet(weights: Weights, x: Any, key: Any, *, stages: int, blocks: int, shrinks_first: bool) -> Any:
    def unit(conv: str, norm: str, x: Any, stride: int = 1) -> Any:
        x = _conv(weights, conv, x, stride)
        if key is None:
            return _norm(weights, norm, x, weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"])
        return _norm(weights, norm, x, x.mean((0, 1, 2)), x.var((0, 1, 2)))

    x = nn.relu(unit("conv1", "bn1", x, 2 if shrinks_first else 1))
    x = _max_pool(x, 3, 1) if shrinks_first else x
    for stage, block in itertools.product(range(1, stages + 1), range(blocks)):
        at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
        y = unit(f"{at}.conv2", f"{at}.bn2", nn.relu(unit(f"{at}.conv1", f"{at}.bn1", x, stride)))
        x = nn.relu(y + (x if stride == 1 else unit(f"{at}.downsample.0", f"{at}.downsample.1", x, stride)))
    return _linear(weights, "fc", x.mean((1, 2)))


def lstm(weights: Weights, x: Any, key: Any) -> Any:
    recurrent = weights["lstm.weight_hh_l0"]

    def step(state: Any, given: Any) -> Any:
        admit, keep, candidate, reveal = jnp.split(given + state[0] @ recurrent, 4, -1)
        memory = nn.sigmoid(keep) * state[1] + nn.sigmoid(admit) * jnp.tanh(candidate)
        return (nn.sigmoid(reveal) * jnp.tanh(memory), memory), None

    bias = weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"]
    start = jnp.zeros((len(x), len(recurrent)))
    (last, _), _ = lax.scan(step, (start, start), x.swapaxes(0, 1) @ weights["lstm.weight_ih_l0"] + bias)
    return _linear(weights, "head", last)


def transformer(weights: Weights, x: Any, key: Any, *, depth: int, heads: int) -> Any:
    def layer_norm(name: str, x: Any) -> Any:
        return _norm(weights, name, x, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))

    for at in (f"encoder.{level}" for level in range(depth)):
        joined = x @ weights[f"{at}.self_attn.in_proj_weight"] + weights[f"{at}.self_attn.in_proj_bias"]
        parts = [part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(joined, 3, -1)]
        attended = nn.dot_product_attention(*parts).reshape(x.shape)
        x = layer_norm(f"{at}.norm1", x + _linear(weights, f"{at}.self_attn.out_proj", attended))
        hidden = nn.relu(_linear(weights, f"{at}.linear1", x))
        x = layer_norm(f"{at}.norm2", x + _linear(weights, f"{at}.linear2", hidden))
    return _linear(weights, "head", x.mean(1))


def text(weights: Weights, tokens: Any, key: Any, *, dropout: float) -> Any:
    is_word = (tokens != 0)[..., None]
    x = (weights["embed.weight"][tokens] * is_word).sum(1) / is_word.sum(1)
    if key is not None:
        x *= jax.random.bernoulli(key, 1 - dropout, x.shape) / (1 - dropout)
    return _linear(weights, "head", x)


MODELS: dict[str, Callable[[Weights, Any, Any], Any]] = {
    **dict.fromkeys(("mlp-small", "mlp-wide", "table"), mlp),
    "cnn": cnn,
    "resnet20": partial(resnet, stages=3, blocks=3, shrinks_first=False),
    "resnet18": partial(resnet, stages=4, blocks=2, shrinks_first=True),
    "lstm": lstm,
    "transformer": partial(transformer, depth=2, heads=4),
    "text": partial(text, dropout=0.2),
}
