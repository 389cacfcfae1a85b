"""Packs an `onnx-raw` model with the files of the steps that have no standard operator."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from zipfile import ZipFile

from engine.formats.npz import write_zip

MODEL_FILE = "model.onnx"

_README = """\
# A model made with Layersmith

ONNX has no standard operator that turns text into tokens. This download is therefore a zip, in which
that step is `tokenizer.json`, the standard file of the `tokenizers` library. It also truncates and pads.
All else is in `model.onnx`.

```sh
pip install onnxruntime tokenizers numpy
```

```python
import json

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

session = onnxruntime.InferenceSession("model.onnx")
signature = json.loads(session.get_modelmeta().custom_metadata_map["layersmith.signature"])
texts = [each for each in signature["inputs"] if each["kind"] == "text"]
tokenizers = {each["name"]: Tokenizer.from_file(each["tokenizer"]) for each in texts}


def predict(columns):
    feeds = {}
    for each in signature["inputs"]:
        cells = columns[each.get("column", each["name"])]
        if each["name"] in tokenizers:
            cells = [text.ids for text in tokenizers[each["name"]].encode_batch(cells)]
        feeds[each["name"]] = np.array(cells, object if each["type"] == "string" else each["type"])
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds)))
```

`predict` takes a list of cells for each column, by its name, as in `predict({"review": ["It came late."]})`.
A missing text or category is `""`, and a missing number is NaN. `signature` lists the inputs, the outputs and
their classes. If columns have different tokenizers, it also names the file of each.
"""


def zipped(model: Iterable[bytes], files: Mapping[str, bytes]) -> Iterator[bytes]:
    """Yields a zip of the model's chunks, the files and a README."""
    others = {**files, "README.md": _README.encode()}
    return write_zip([(MODEL_FILE, model), *((name, [content]) for name, content in others.items())])


def unzipped(path: Path) -> tuple[bytes, dict[str, bytes]]:
    """Returns the model of such a zip, and its other files."""
    with ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return files.pop(MODEL_FILE), files
