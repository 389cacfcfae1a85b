"""Runs the model beside this file. Its weights came with no preprocessing, so it takes tensors.

pip install torch safetensors numpy
python predict.py tensors.json     {"name of an Input": [sample, ...], ...}
python predict.py tensors.npz      an array for each Input
"""

import argparse
import json
from pathlib import Path
from typing import Any

from app.errors import Refusal, listing
from app.exporting.script.network import TorchNetwork, answer, complaining_of, read_arrays


def predict(path: Path) -> dict[str, Any]:
    network = TorchNetwork()
    with complaining_of(path):
        tensors = read_arrays(path) if path.suffix == ".npz" else dict(json.loads(path.read_bytes()))
    if missing := [name for name in network.ports["inputs"] if name not in tensors]:
        raise Refusal(f"{path} has no batch for the Input {listing(missing)}.")
    return {"outputs": {name: values.tolist() for name, values in network.run(tensors).items()}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    answer(lambda: predict(parser.parse_args().file))
