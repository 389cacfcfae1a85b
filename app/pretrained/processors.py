"""Turns a model's tokenizer, image processor and labels into the parts of a recipe, and back."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from app.errors import Refusal
from app.learning.features import ContextFeature, Feature, ImageFeature, TextFeature
from app.learning.features.images import Interpolation, Resize
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.text import MAX_FITTED_LENGTH
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe, WeightedLoss
from app.learning.scaling import Scaling
from app.learning.tasks import Target
from app.learning.tasks.classification import Classification
from app.learning.tasks.language import Language
from app.learning.tasks.multilabel import Multilabel
from app.learning.tasks.regression import Regression
from app.pretrained.architectures.blocks import Json
from engine.errors import show_value

TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
PROCESSOR_FILE = "preprocessor_config.json"

IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
RESAMPLING: dict[int, Interpolation] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}

_PROBLEM_TYPES = {
    "CrossEntropyLoss": "single_label_classification",
    "BCEWithLogitsLoss": "multi_label_classification",
}
_RESNET_SHORT_SIDE = 235  # The crop is 95% of it.
_VIT: Json = {"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5}
_BIT: Json = {
    "size": {"shortest_edge": 224},
    "resample": 3,
    "do_center_crop": True,
    "crop_size": 224,
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
DINOV2_PROCESSOR = _BIT | {
    "size": {"shortest_edge": 256},
    "image_mean": list(IMAGENET.mean),
    "image_std": list(IMAGENET.std),
}


def recipe_for(feature: Feature, output: str, target: Target) -> Recipe:
    """Returns the recipe of a model whose one Input has the name of the feature's column."""
    inputs = {feature.column: InputEncoder((feature,), feature.shape)}
    bound = Recipe.bound({}, Preprocessing(inputs, {output: target}))
    return replace(bound, losses={output: WeightedLoss({"type": target.suited_losses[0]})})


def writer_recipe(text: Feature, output: str, config: Json) -> Recipe | None:
    """Returns the recipe of a language model, unless its tokens cannot be turned into text again."""
    assert isinstance(text, TextFeature) and isinstance(text.tokenizer, PretrainedTokenizer)
    end = config.get("eos_token_id")
    end = end if type(end) is int and 0 <= end < text.vocabulary else text.tokenizer.padding
    if not text.tokenizer.is_byte_level:
        return None
    feature = ContextFeature(text.column, text.tokenizer, text.length, end=end)
    return recipe_for(feature, output, Language(text.column, feature))


def writer_config(feature: Feature) -> Json:
    """Returns what `config.json` says of a language model's tokens."""
    assert isinstance(feature, ContextFeature)
    return {"bos_token_id": feature.end, "eos_token_id": feature.end}


def resnet_recipe(side: int, class_count: int) -> Recipe:
    """Returns the recipe from raw images to ImageNet's classes, which go by their numbers."""
    image = ImageFeature(
        "image", 3, (side, side), _RESNET_SHORT_SIDE, "bicubic", IMAGENET, decoding_margin=None
    )
    classes = tuple(map(str, range(class_count)))
    return recipe_for(image, "fc", Classification("label", classes, counts=(1,) * class_count))


def text_feature(source: str, tokenizer_config: Json, config: Json, sizes: Json) -> TextFeature:
    """Returns the feature for the text of a `tokenizer.json`."""
    token = tokenizer_config.get("pad_token")
    token = token.get("content") if isinstance(token, dict) else token
    # A model's `pad_token_id` may be a default that its tokenizer does not share. GPT-2 has none.
    ids = (config.get(key) for key in ("pad_token_id", "eos_token_id"))
    padding = next((each for each in ids if type(each) is int), sizes.get("padding", 0))
    tokenizer = PretrainedTokenizer.of(
        source, token if isinstance(token, str) else None, padding, sizes["vocabulary"], sizes["positions"]
    )
    return TextFeature("text", tokenizer, tokenizer.default_length(MAX_FITTED_LENGTH))


def image_feature(processor: Json | None, model_type: str, shape: list[int]) -> ImageFeature:
    """Returns the feature for a `preprocessor_config.json`, or else for the family's usual one."""
    channels, side, _ = shape
    if processor is None:
        processor = DINOV2_PROCESSOR if model_type == "dinov2" and side >= 224 else _VIT | {"size": side}
    named = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    kind = str(named or ("Bit" if model_type == "dinov2" else "ViT"))
    if not kind.startswith(("ViTImageProcessor", "ViTFeatureExtractor", "BitImageProcessor")) and named:
        raise Refusal(f"`{PROCESSOR_FILE}` is for {show_value(kind)}. Layersmith reads ViT's and BiT's.")
    is_bit = kind.startswith("Bit")
    given = (_BIT if is_bit else _VIT) | {key: value for key, value in processor.items() if value is not None}
    try:
        resize = _resize(given["size"], is_short_side=is_bit) if given.get("do_resize", True) else None
        crop = _resize(given["crop_size"], is_short_side=False) if given.get("do_center_crop") else resize
        if isinstance(crop, int):
            raise ValueError("without a crop, its images have no one size")
        size = crop if isinstance(crop, tuple) else (side, side)
        interpolation = RESAMPLING[given["resample"]]
        scaling = _scaling(given, channels)
        return ImageFeature(
            "image",
            channels,
            size,
            resize or size,
            interpolation,
            scaling,
            decoding_margin=None,
            rounds_down=True,
        )
    except (ValueError, TypeError, LookupError, ZeroDivisionError) as error:
        raise Refusal(f"`{PROCESSOR_FILE}` has a setting that cannot be used: {error}.") from error


def _resize(size: Any, *, is_short_side: bool) -> Resize:
    if isinstance(size, dict):
        sides = {key: int(value) for key, value in size.items() if value is not None}
        if sides.keys() not in ({"shortest_edge"}, {"height", "width"}):
            raise ValueError(f"a size of {show_value(size)}")
        return sides.get("shortest_edge") or (sides["height"], sides["width"])
    if isinstance(size, list):
        return int(size[0]), int(size[1])
    return int(size) if is_short_side else (int(size), int(size))


def _scaling(given: Json, channels: int) -> Scaling:
    """Returns the scaling of levels that run from 0 to 1."""
    white = 255 * float(given.get("rescale_factor", 1 / 255)) if given.get("do_rescale", True) else 255
    pair = (given["image_mean"], given["image_std"]) if given.get("do_normalize", True) else (0, 1)
    mean, std = (each if isinstance(each, list) else [each] * channels for each in pair)
    return Scaling(tuple(each / white for each in mean), tuple(each / white for each in std))


def input_sizes(feature: Feature) -> Json:
    """Returns the args that a feature decides. There are none if no pretrained model has such a feature."""
    if isinstance(feature, TextFeature) and isinstance(feature.tokenizer, PretrainedTokenizer):
        return {"vocabulary": feature.vocabulary, "padding": feature.tokenizer.padding}
    return {"image_shape": list(feature.shape)} if feature.is_image else {}


def processor_files(feature: Feature) -> dict[str, bytes]:
    """Returns the files with which transformers prepares input as the feature does."""
    if isinstance(feature, ImageFeature):
        return {PROCESSOR_FILE: json.dumps(_image_processor(feature), indent=2).encode()}
    assert isinstance(feature, TextFeature) and isinstance(feature.tokenizer, PretrainedTokenizer)
    tokenizer = feature.tokenizer
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # It runs `tokenizer.json` as it is.
        "pad_token": tokenizer.pad_token,
        "model_max_length": feature.length,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    return {TOKENIZER_FILE: tokenizer.source, TOKENIZER_CONFIG_FILE: json.dumps(config, indent=2).encode()}


def _image_processor(feature: ImageFeature) -> Json:
    def sides(size: int | tuple[int, int]) -> Json:
        return {"shortest_edge": size} if isinstance(size, int) else {"height": size[0], "width": size[1]}

    resize = max(feature.size) if feature.resize == "cover" else feature.resize
    scaling, is_cropped = feature.scaling, resize != feature.size
    return {
        "image_processor_type": "BitImageProcessor" if is_cropped else "ViTImageProcessor",
        "do_convert_rgb": feature.channels == 3,
        "do_resize": resize is not None,
        "size": sides(resize or feature.size),
        "resample": next(code for code, name in RESAMPLING.items() if name == feature.interpolation),
        **({"do_center_crop": True, "crop_size": sides(feature.size)} if is_cropped else {}),
        "do_normalize": scaling is not None,
        **({"image_mean": scaling.mean, "image_std": scaling.std} if scaling else {}),
    }


def embedding_target(size: int) -> Target:
    """Returns what a model with no head predicts, which is its pooled vector."""
    return Regression(("embedding",), size, scalar=False)


def head_target(config: Json, size: int) -> Target:
    problem = config.get("problem_type")
    if problem == "regression" or (size == 1 and problem is None):
        return Regression(("value",), size, scalar=size == 1)
    classes = _class_names(config.get("id2label"), size)
    if problem == "multi_label_classification":
        return Multilabel(classes, classes, shares=(0.5,) * size)
    return Classification("label", classes, counts=(1,) * size)


def head_config(target: Target, loss: WeightedLoss, size: int) -> Json:
    """Returns what `config.json` says of a head with so many outputs."""
    names = target.class_names if len(target.class_names) == size else _class_names(None, size)
    return {
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
        "problem_type": _PROBLEM_TYPES.get(loss.config["type"], "regression"),
    }


def _class_names(id2label: Any, size: int) -> tuple[str, ...]:
    """Returns a name for each class. One that recurs, as ImageNet's "crane" does, gets its number too."""
    given = id2label if isinstance(id2label, dict) else {}
    names = [str(given.get(str(number), f"LABEL_{number}")) for number in range(size)]
    counts = Counter(name.casefold() for name in names)
    return tuple(
        name if counts[name.casefold()] == 1 else f"{name} ({number})" for number, name in enumerate(names)
    )
