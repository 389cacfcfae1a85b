"""Adapts the vision transformers ViT and DINOv2."""

from app.pretrained.architectures.base import USUAL_SETTINGS, Architecture, Names
from app.pretrained.architectures.blocks import (
    Json,
    first_token,
    first_token_and_mean,
    patch_embeddings,
    pre_norm_layer,
)

_ATTENTION: Names = {
    "attention.in_proj": tuple(f"attention.attention.{part}" for part in ("query", "key", "value")),
    "attention.out_proj": "attention.output.dense",
}


class Vit(Architecture):
    model_type, class_prefix, prefix, takes = "vit", "ViT", "vit", "image"
    settings = {
        **USUAL_SETTINGS,
        "patch": ("patch_size", 16),
        "side": ("image_size", 224),
        "channels": ("num_channels", 3),
    }
    fixed = {"qkv_bias": True}
    names = {
        "embeddings.patches": "embeddings.patch_embeddings.projection",
        "embeddings.tokens.class_token": "embeddings.cls_token",
        "embeddings.tokens.positions": "embeddings.position_embeddings",
        "norm": "layernorm",
    }
    layer_names = {
        **_ATTENTION,
        "norm1": "layernorm_before",
        "norm2": "layernorm_after",
        "linear1": "intermediate.dense",
        "linear2": "output.dense",
    }
    has_final_norm = True

    def sizes(self, config: Json) -> Json:
        sizes = super().sizes(config)
        side, channels = sizes.pop("side"), sizes.pop("channels")
        return sizes | {"grid": side // sizes["patch"], "image_shape": [channels, side, side]}

    def config(self, sizes: Json) -> Json:
        channels, side, _ = sizes["image_shape"]
        side = side if side // sizes["patch"] == sizes["grid"] else sizes["grid"] * sizes["patch"]
        return super().config(sizes | {"side": side, "channels": channels})

    def blocks(self, activation: str) -> Json:
        return {"Embeddings": patch_embeddings(), "EncoderLayer": pre_norm_layer(activation)}

    def pooling(self, *, for_classifier: bool) -> Json | str:
        return first_token() if for_classifier else first_token_and_mean()

    def fillers(self, sizes: Json) -> dict[str, tuple[int, ...]]:
        return {"pooler.dense.weight": (sizes["width"],) * 2, "pooler.dense.bias": (sizes["width"],)}


class Dinov2(Vit):
    model_type, class_prefix, prefix = "dinov2", "Dinov2", "dinov2"
    settings = {
        **Vit.settings,
        "hidden": ("mlp_ratio", 4),
        "eps": ("layer_norm_eps", 1e-6),
        "patch": ("patch_size", 14),
    }
    fixed = {"qkv_bias": True, "use_swiglu_ffn": False}
    resizes_positions = True
    layer_names = {
        **_ATTENTION,
        "norm1": "norm1",
        "scale1.weight": "layer_scale1.lambda1",
        "norm2": "norm2",
        "linear1": "mlp.fc1",
        "linear2": "mlp.fc2",
        "scale2.weight": "layer_scale2.lambda1",
    }

    def sizes(self, config: Json) -> Json:
        sizes = super().sizes(config)
        return sizes | {"hidden": sizes["hidden"] * sizes["width"]}

    def config(self, sizes: Json) -> Json:
        return super().config(sizes | {"hidden": sizes["hidden"] // sizes["width"]})

    def blocks(self, activation: str) -> Json:
        return {"Embeddings": patch_embeddings(), "EncoderLayer": pre_norm_layer(activation, is_scaled=True)}

    def pooling(self, *, for_classifier: bool) -> Json | str:
        return first_token_and_mean()

    def fillers(self, sizes: Json) -> dict[str, tuple[int, ...]]:
        return {"embeddings.mask_token": (1, sizes["width"])}
