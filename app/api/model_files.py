"""Tells a model document from other JSON, and from the models of Keras and TensorFlow."""

from typing import Any

from pydantic import BaseModel, ValidationError

from app.errors import Refusal

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_TENSORFLOW_SUFFIXES = (".pb", ".tflite")
_FROM_KERAS = (
    "Layersmith imports a Keras model as ONNX. "
    'In Keras, run `model.export("model.onnx", format="onnx")`, and import that file.'
)


class _Layer(BaseModel, strict=True):
    name: str
    type: str
    config: dict[str, Any] | None = None
    inputs: list[str] | None = None


class _Outline(BaseModel, strict=True):
    """The editor needs this structure to draw a document, however faulty its contents are."""

    layers: list[_Layer]
    args: dict[str, Any] = {}
    blocks: dict[str, Any] = {}
    outputs: list[str] | None = None


def check_file_name(name: str) -> None:
    if name.lower().endswith(_KERAS_SUFFIXES):
        raise Refusal(
            f"`{name}` looks like a Keras file. {_FROM_KERAS} If it holds data, save that as CSV or NPZ."
        )
    if name.lower().endswith(_TENSORFLOW_SUFFIXES):
        raise Refusal(
            f"`{name}` looks like a TensorFlow model. Convert it to ONNX with `tf2onnx`, "
            "and import that file."
        )


def checked_document(parsed: Any) -> dict[str, Any]:
    if isinstance(parsed, dict) and {"class_name", "config"} <= parsed.keys():
        raise Refusal(f"This JSON file describes a Keras model. {_FROM_KERAS}")
    if isinstance(parsed, dict) and "model_type" in parsed and not isinstance(parsed.get("layers"), list):
        raise Refusal(
            "This JSON file has only the settings of a model from transformers. Import it together with "
            "its `model.safetensors`, and its `tokenizer.json` or `preprocessor_config.json`."
        )
    if not isinstance(parsed, dict) or "layers" not in parsed:
        raise Refusal("This JSON file is not a model document: it has no `layers`.")
    try:
        layers = _Outline.model_validate(parsed).layers
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in fault["loc"])[1:]
        cause = "is missing" if fault["type"] == "missing" else "has the wrong type"
        raise Refusal(
            f"This JSON file is not a model document: `{place}` {cause}. "
            "A model's `layers` is a list of objects, each with a `name` and a `type`."
        ) from error
    # Maps, drawings and soil surveys have layers with names and types too.
    if not isinstance(parsed.get("format"), int) and all(layer.type != "Input" for layer in layers):
        raise Refusal("This JSON file is not a model document: it has neither a `format` nor an Input layer.")
    return parsed
