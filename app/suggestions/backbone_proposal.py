"""Proposes a network and a job that start from a backbone."""

import math

from app.errors import Refusal, listing
from app.learning.draft import JobDraft, Json
from app.pretrained.architectures.blocks import ENCODER, layer
from app.pretrained.backbones import IMAGE_SIZE, Backbone, ResNet
from app.suggestions.backbone_choice import Branch
from app.suggestions.texts import MAX_TOKENS
from app.suggestions.tuning import HEAD_BATCH, TUNING_BATCH, Tuning, Workload

_TABLE_INPUT, _TABLE_LAYER, _TABLE_WIDTH = "features", "table", 64
_HEAD_OPTIMIZER = {"type": "AdamW", "lr": 0.003, "weight_decay": 3.0}
# Standardised features have no mean, so the bias alone must come to say how common each class is.
_HEAD_BIAS = {"lr_scale": 10, "weight_decay": 0}
_LORA_RATE_FACTOR = 10
_LABEL_SMOOTHING = 0.05
_DROPOUT = 0.1
_WARM_UP_SHARE = 0.1
_NARROW = 384


def propose_backbone(draft: JobDraft, branch: Branch, workload: Workload, tuning: Tuning) -> None:
    backbone = workload.backbone
    draft.use_template(backbone.name, _reason(workload, tuning), backbone.with_new_head())
    draft.job |= {"epochs": workload.epochs(tuning, draft.effort), "schedule": {"type": "OneCycleLR"}}
    head = draft.graph["layers"][-1]["name"]
    if tuning == "frozen":
        # The running statistics weigh all batches alike, so they are those of the training rows.
        draft.graph["layers"].insert(-1, layer("standardize", "BatchNorm1d", affine=False, momentum=None))
        draft.job |= {"batch_size": HEAD_BATCH, "optimizer": dict(_HEAD_OPTIMIZER)}
        draft.job["param_groups"] = {f"{head}.bias": dict(_HEAD_BIAS)}
        draft.reasons.append("Each row passes through it only once, and its features are standardised.")
    else:
        _unfreeze(draft, workload, tuning)
    new_layers = [head, *_feed(draft, backbone, branch)]
    if tuning != "frozen":
        _set_rates(draft, backbone, tuning, new_layers)


def settle_job(job: Json, tuning: Tuning, rows: int, loss: Json | None) -> None:
    """Completes a checked job, given its number of training rows and its loss."""
    if tuning == "frozen":
        # A head settles as its rate falls. Any other metric would pick an unsettled epoch by luck.
        job["monitor"] = "val_loss"
        # A last batch of a few rows would be standardised by chance.
        job["batch_size"] = math.ceil(rows / math.ceil(rows / HEAD_BATCH))
    elif loss and "label_smoothing" in loss:
        job["loss"] = {"type": loss["type"], "label_smoothing": _LABEL_SMOOTHING}


def _reason(workload: Workload, tuning: Tuning) -> str:
    title, is_text = workload.backbone.title, workload.backbone.takes == "text"
    return {
        "frozen": f"{title} is frozen, so only its new head trains.",
        "last_layers": f"The last layers of {title} train with its new head. The rest runs once for a row.",
        "whole": f"All of {title}{' but its embeddings' if is_text else ''} trains, with a new head.",
        "lora": f"{title} keeps its weights, and small LoRA adapters train with its new head.",
    }[tuning]


def _unfreeze(draft: JobDraft, workload: Workload, tuning: Tuning) -> None:
    backbone, layers = workload.backbone, draft.graph["layers"]
    names, is_resnet = [each["name"] for each in layers], isinstance(backbone, ResNet)
    if backbone.takes == "text" and tuning != "last_layers":  # Nothing after a dropout is computed once.
        draft.graph["args"]["dropout"] = _DROPOUT
    if tuning == "lora":
        if is_resnet:
            raise Refusal(
                f"{backbone.title} has no attention or dense layers for LoRA to adapt. Train its last layers "
                "or the whole model, or choose a transformer."
            )
        layers[names.index(ENCODER)] |= {"lora": {"rank": 8}}
        del layers[names.index(ENCODER)]["frozen"]
        return
    is_whole = tuning == "whole"
    # The embeddings of words are most of a text model's weights, and few of them occur in the data.
    first = 0 if is_whole and backbone.takes == "image" else names.index("layer4" if is_resnet else ENCODER)
    for each in layers[first:]:
        each.pop("frozen", None)
    if not (is_whole or is_resnet):  # A document freezes all copies of a repeated block or none.
        draft.job["freeze"] = [f"{ENCODER}.{each}" for each in range(backbone.depth - workload.last_layers)]


def _set_rates(draft: JobDraft, backbone: Backbone, tuning: Tuning, new_layers: list[str]) -> None:
    if isinstance(backbone, ResNet):
        lr, new_lr = 3e-4, 3e-3
    elif backbone.takes == "image":
        lr, new_lr = 2e-5, 1e-3
    else:
        lr, new_lr = (1e-4, 5e-3) if draft.graph["args"]["width"] <= _NARROW else (5e-5, 1e-3)
    lr *= _LORA_RATE_FACTOR if tuning == "lora" else 1
    draft.job |= {
        "schedule": {"type": "OneCycleLR", "pct_start": _WARM_UP_SHARE},
        "batch_size": min(TUNING_BATCH, max(8, draft.rows // 16)),
        "optimizer": {"type": "AdamW", "lr": lr},
        "param_groups": {name: {"lr_scale": round(new_lr / lr, 2)} for name in new_layers},
    }
    draft.reasons.append(f"The head learns {new_lr / lr:.3g} times as fast as what is pretrained.")


def _feed(draft: JobDraft, backbone: Backbone, branch: Branch) -> list[str]:
    """Gives each Input its columns, and returns the layers that it adds for the rest of the row."""
    name, layers = backbone.takes, draft.graph["layers"]
    draft.data["inputs"] = {name: [branch.column.name]}
    if branch.text is None:
        draft.reasons.append(f"Images are prepared as in its own training, at {IMAGE_SIZE}×{IMAGE_SIZE}.")
    elif branch.text.length > MAX_TOKENS:
        draft.data["preprocess"] = {name: {"length": MAX_TOKENS}}
    if unused := [each.name for each in branch.others if len(each.shape) > 1]:
        draft.reasons.append(f"It has no Input for {listing(unused)}.")
    if not (plain := [each.name for each in branch.others if len(each.shape) < 2]):
        return []
    layers[-1:-1] = [
        layer(_TABLE_INPUT, "Input"),
        layer(_TABLE_LAYER, "Linear", out_features=_TABLE_WIDTH),
        layer("table_relu", "ReLU"),
        layer("join", "Concat", layers[-2]["name"], "table_relu"),
    ]
    draft.graph["args"][f"{_TABLE_INPUT}_shape"] = [len(plain)]
    draft.data["inputs"][_TABLE_INPUT] = plain
    draft.reasons.append(f"It reads `{branch.column.name}`, and another branch reads {listing(plain, 5)}.")
    return [_TABLE_LAYER]
