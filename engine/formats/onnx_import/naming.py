"""Names layers after the file's weights and nodes where a person chose those, or else after their types."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from engine.formats.onnx_import.steps import Step

MAX_LENGTH = 90  # which leaves room for a number
WORDS = {
    "MultiheadAttention": "attention",
    "TransformerEncoderLayer": "encoder",
    "LocalResponseNorm": "norm",
    "GlobalAvgPool": "pool",
    "IndexSelect": "select",
}
_FAMILY = re.compile(r"Conv|Pool|Norm|Pad")
_WEIGHT_ENDING = re.compile(
    r"[._/](weights?(_[ih]h_l\d+(_reverse)?)?|value|kernel|w|W|s|scale|gamma|embeddings)(_\d+)?(:0|/.*)?$"
)
# What exporters make up: onnx::MatMul_23, val_4, node_relu, Parameter5, Conv_0, n12, /fc/Gemm_output_0.
_GENERATED_NAME = re.compile(
    r"(onnx::|node_|/|_).*|(val|n|t|r|const|[A-Z][A-Za-z]*)?_?\d+(_\d+)?|[a-z_]+_\d+|.?"
)


def names_for(steps: Sequence[Step], outputs: Mapping[Step, str]) -> dict[Step, str]:
    """Names each layer. An Input keeps the file's name, as does an output whose layer has no better one."""
    chosen = {step: _safe(_chosen(step, outputs.get(step, ""))) for step in steps}
    plain = Counter(_word(step) for step in steps if not chosen[step])
    names: dict[Step, str] = {}
    taken: set[str] = set()
    counts: Counter[str] = Counter()
    for step in sorted(steps, key=lambda step: (step.kind != "Input", not chosen[step], not step.weights)):
        stem = name = chosen[step] or _word(step)
        is_numbered = not chosen[step] and plain[stem] > 1
        while name in taken or (is_numbered and name == stem):
            counts[stem] += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{counts[stem] + (not is_numbered)}"
        names[step] = name
        taken.add(name)
    return names


def owner_of(step: Step) -> str:
    """Returns the path of the module that holds a layer's weights, if the file tells."""
    stem, found = _WEIGHT_ENDING.subn("", step.source[:300])
    if found and stem and not stem.startswith("onnx::"):
        return stem
    if not step.inputs and not _GENERATED_NAME.fullmatch(stem):
        return stem
    return step.node.module if step.node and step.inputs else ""


def _chosen(step: Step, output: str) -> str:
    if step.kind == "Input":
        return step.source
    word, module = _word(step), step.node.module if step.node else ""
    if step.weights and (owner := owner_of(step)):
        return f"{word}_{owner}" if owner[0].isdigit() else owner
    if not _GENERATED_NAME.fullmatch(output) and not module:
        return output
    if module:
        is_told = word in module.rpartition(".")[2].lower()
        return module if is_told else f"{word}_{module}" if module[0].isdigit() else f"{module}_{word}"
    name = step.node.name if step.node else ""
    return "" if _GENERATED_NAME.fullmatch(name) or step.kind in ("Reshape", "Permute", "Flatten") else name


def _word(step: Step) -> str:
    family = _FAMILY.search(step.kind)
    return WORDS.get(step.kind) or (family[0] if family else step.kind).lower()


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name[-10 * MAX_LENGTH :]).strip("_")[-MAX_LENGTH:]
