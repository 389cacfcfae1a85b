"""Writes the README of a download for transformers: code that gives the model's outputs, and what differs."""

from app.pretrained.architectures.blocks import first_token
from app.pretrained.recognition import FamilyModel

HEAD_FILE, TARGET_FILE = "head.safetensors", "target.json"

_TEXT = """texts = ["A first text", "And a second"]
inputs = AutoTokenizer.from_pretrained(".")(texts, padding=True, truncation=True, return_tensors="pt")"""
_IMAGE = """images = [Image.open("image.jpg").convert("{mode}")]
inputs = AutoImageProcessor.from_pretrained(".")(images, return_tensors="pt")"""
_WRITING = """from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer, model = AutoTokenizer.from_pretrained("."), AutoModelForCausalLM.from_pretrained(".")
tokens = model.generate(**tokenizer("Once upon a time", return_tensors="pt"), max_new_tokens=20)
text = tokenizer.decode(tokens[0])"""
_MEAN = """mask = inputs["attention_mask"][..., None]
pooled = (hidden * mask).sum(1) / mask.sum(1)"""
_LAST = 'pooled = hidden[torch.arange(len(hidden)), inputs["attention_mask"].sum(1) - 1]'
_TOKEN_AND_MEAN = "pooled = torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)"


def readme(model: FamilyModel, *, is_classifier: bool) -> str:
    """Returns the README. Nothing that a user wrote is in its code."""
    notes = []
    if model.head and not is_classifier:
        notes.append(
            f"`{model.architecture.classifier}` cannot hold this pooling and head. `model.safetensors` has "
            f"the encoder alone, and the head is in `{HEAD_FILE}`. That class would start a new, random head."
        )
    if not is_classifier and "pooler.dense.weight" in model.architecture.fillers(model.sizes):
        notes.append("Do not use `pooler_output`. The model has no such layer, and the file fills its place.")
    if model.head:
        notes.append(
            "`logits` are the network's own outputs, in the order of `id2label`. Layersmith goes on to apply "
            f"any calibration, threshold or scaling of the target, which `{TARGET_FILE}` records."
        )
    if model.writes:
        notes.append(
            f"It last learnt from {model.feature.shape[0]:,} tokens at a time, and Layersmith reads no more. "
            "If it learnt from a table's rows, begin each prompt with the token `eos_token_id`."
        )
    if model.feature.is_image:
        notes.append(
            "Layersmith uses Pillow, and decodes large JPEGs at a reduced size, so pixels may differ."
        )
    return (
        "# A model from Layersmith\n\nIn this folder, this code gives the model's outputs:\n\n"
        f"```python\n{_code(model, is_classifier)}\n```\n\n" + "".join(f"- {note}\n" for note in notes)
    )


def _code(model: FamilyModel, is_classifier: bool) -> str:
    if model.writes:
        return _WRITING
    feature, architecture = model.feature, model.architecture
    loader = "AutoModel" + (
        architecture.classifier.removeprefix(architecture.class_prefix) if is_classifier else ""
    )
    lines, call = ["import torch"], "model(**inputs)"
    if feature.is_image:
        lines += ["from PIL import Image", f"from transformers import AutoImageProcessor, {loader}", ""]
        lines.append(_IMAGE.format(mode="RGB" if feature.shape[0] == 3 else "L"))
        side = architecture.config(model.sizes)["image_size"]
        if feature.shape[1:] != (side, side) and not architecture.resizes_positions:
            call = "model(**inputs, interpolate_pos_encoding=True)"
        is_token_alone = architecture.pooling(for_classifier=model.pools_as_classifier) == first_token()
        pooling = "pooled = hidden[:, 0]" if is_token_alone else _TOKEN_AND_MEAN
    else:
        lines += [f"from transformers import {loader}, AutoTokenizer", "", _TEXT]
        pooling = _LAST if model.pools_as_classifier else _MEAN
    lines.append(f'model = {loader}.from_pretrained(".")')
    if is_classifier:
        return "\n".join([*lines, f"logits = {call}.logits"])
    lines += [f"hidden = {call}.last_hidden_state", pooling]
    if model.head:
        lines.insert(lines.index("") - 1, "from safetensors.torch import load_file")
        lines.append(f'logits = torch.nn.functional.linear(pooled, **load_file("{HEAD_FILE}"))')
    return "\n".join(lines)
