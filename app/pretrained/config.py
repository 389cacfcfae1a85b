"""Reads a `config.json`, and refuses by name whatever would make the model differ from our document."""

import re
from typing import Any

from app.errors import Refusal, listing
from app.pretrained.architectures import ARCHITECTURES
from app.pretrained.architectures.base import Architecture
from app.pretrained.architectures.blocks import ACTIVATIONS, Json
from engine.errors import show_value

CONFIG_FILE = "config.json"

_FIXED = {
    "is_decoder": False,
    "add_cross_attention": False,
    "is_encoder_decoder": False,
    "pruned_heads": {},
}
_ENCODER_CLASSES = ("Model", "ForMaskedLM", "ForPreTraining", "LMHeadModel", "ForMaskedImageModeling")
"""These have no head, or one that only served their pretraining."""

# Notes, and settings of initialisation, regularisation, text generation and heads that are not read.
_HARMLESS = re.compile(
    r"""_.*|.*(dropout|pdrop|dropout_prob|_token_id|_token_ids|_version|_penalty|_length|dtype)
    |(output|summary|tie|pooler|return|use_cache|num_beam|length|forced|out)(_.*|s)?
    |model_type|architectures|id2label|label2id|num_labels|problem_type|finetuning_task|tokenizer_class
    |initializer_range|gradient_checkpointing|drop_path_rate|layerscale_value|sinusoidal_pos_embds|n_ctx
    |n_special|predict_special_tokens|reorder_and_upcast_attn|directionality|encoder_stride|use_mask_token
    |apply_layernorm|reshape_hidden_states|stage_names|task_specific_params|chunk_size_feed_forward
    |attn_implementation|torchscript|use_bfloat16|tf_legacy_loss|prefix|do_sample|early_stopping|temperature
    |top_k|top_p|typical_p|(encoder_)?no_repeat_ngram_size|num_return_sequences|num_beam_groups
    |remove_invalid_values|bad_words_ids|(begin_)?suppress_tokens|sentence_transformers|transformers\.js_config
    """,
    re.VERBOSE,
)


def architecture_of(config: Json) -> Architecture:
    """Returns the adapter for a `config.json`, once all of its settings are known to be supported."""
    kind = config.get("model_type")
    if not isinstance(kind, str) or kind not in ARCHITECTURES:
        found = "has no `model_type`" if kind is None else f"has the `model_type` {show_value(kind)}"
        raise Refusal(
            f"`{CONFIG_FILE}` {found}. Layersmith reads {listing(ARCHITECTURES, len(ARCHITECTURES))}. "
            "Export other models to ONNX, and import that file."
        )
    architecture = ARCHITECTURES[kind]
    if config.get("auto_map"):
        raise Refusal(f"`auto_map` in `{CONFIG_FILE}` asks for the model's own code, which is never run.")
    fixed, sizes = {**_FIXED, **architecture.fixed}, {}
    for size, (key, default) in architecture.settings.items():
        sizes[key] = value = config.get(key, default)
        if value != default or type(value) is not type(default):
            _check_size(size, key, value)
    for key, value in config.items():
        if key in fixed and value not in (fixed[key], None):
            raise _unsupported(key, value, f"only {show_value(fixed[key])}")
        if key not in fixed and key not in sizes and value is not None and not _HARMLESS.fullmatch(key):
            raise Refusal(
                f"`{CONFIG_FILE}` has the setting `{key[:60]}`, which Layersmith does not know for `{kind}`. "
                "If it does not change what the model computes, remove it from the file."
            )
    return architecture


def is_classifier(architecture: Architecture, config: Json) -> bool:
    """Returns whether the files bring the family's classification head. Refuses heads of other kinds."""
    encoders = [architecture.class_prefix + ending for ending in _ENCODER_CLASSES]
    named = config.get("architectures") or encoders[:1]
    if not isinstance(named, list) or named[0] not in (*encoders, architecture.classifier):
        shown = named[0] if isinstance(named, list) else named
        advice = f'To take the encoder alone, write "{encoders[0]}" there'
        raise _unsupported(
            "architectures", shown, f"`{encoders[0]}` and `{architecture.classifier}`. {advice}"
        )
    return bool(named[0] == architecture.classifier)


def _check_size(size: str, key: str, value: Any) -> None:
    if size == "activation":
        if not isinstance(value, str) or value not in ACTIVATIONS:
            raise _unsupported(key, value, listing(ACTIVATIONS, len(ACTIVATIONS)))
    elif size == "eps":
        if type(value) not in (int, float) or not 0 <= value < 1:
            raise _unsupported(key, value, "a number from 0 to 1")
    elif type(value) is not int or value < (0 if size == "padding" else 1):
        raise _unsupported(key, value, "a positive whole number")


def _unsupported(key: str, value: Any, supported: str) -> Refusal:
    return Refusal(f"`{key}` is {show_value(value)} in `{CONFIG_FILE}`, but Layersmith supports {supported}.")
