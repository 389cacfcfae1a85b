"""Writes the layer reference from the catalogue: `python -m engine.document.reference FILE`."""

import inspect
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.document.catalogue import catalogue
from engine.fields import describe_values
from engine.layers.standard import LAYER_TYPES

INTRODUCTION = """\
# Layers

<!-- Written by scripts/layer-reference from the layers' own declarations. -->

Types, settings, defaults, initial values and parameter names are those of `torch.nn`, less the input sizes,
which setup supplies. A setting that is not listed here is refused. The differences:

- Shapes are those of one sample. There is no `dim` or `batch_first`: `axis` counts a sample's axes.
- `"padding": "same"` works with any stride, and puts an odd amount's extra at the end.
- A recurrent layer's second output is its top layer's final state alone, and attention gives no weights.
- An Embedding's `padding_idx` also attaches a mask.
"""


def layer_reference() -> str:
    lines = [INTRODUCTION]
    for family, kinds in itertools.groupby(catalogue(), lambda kind: kind["family"]):
        lines.append(f"## {family}\n")
        # Neighbours with the same settings share one table.
        for config, alike in itertools.groupby(kinds, lambda kind: kind["config"]):
            lines += [*_entries([kind["type"] for kind in alike]), *_settings(config)]
    return "\n".join(lines)


def _entries(names: list[str]) -> Iterator[str]:
    yield f"### {', '.join(names)}\n"
    for name in names:
        yield (f"**{name}.** " if len(names) > 1 else "") + f"{inspect.getdoc(LAYER_TYPES[name])}\n"


def _settings(config: dict[str, Any]) -> Iterator[str]:
    if config["properties"]:
        yield "| Setting | Default | Meaning | Takes |\n|---|---|---|---|"
        for key, setting in config["properties"].items():
            default = f"`{json.dumps(setting['default'])}`" if "default" in setting else "required"
            yield f"| `{key}` | {default} | {setting['description']} | {describe_values(setting)} |"
        yield ""


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(layer_reference(), encoding="utf-8")
