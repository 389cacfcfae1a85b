"""Implements `predict.py` for weights that came with no preprocessing."""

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


def main(usage: str) -> None:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    answer(lambda: predict(parser.parse_args().file))
