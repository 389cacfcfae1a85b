"""Implements `predict.py` for weights that came with no preprocessing."""

import argparse
import json
from pathlib import Path
from typing import Any

from app.errors import Refusal, listing
from app.exporting.script.network import TorchNetwork, print_result, read_arrays, refusing_unreadable


def predict(path: Path) -> dict[str, Any]:
    network = TorchNetwork()
    with refusing_unreadable(path):
        tensors = read_arrays(path) if path.suffix == ".npz" else dict(json.loads(path.read_bytes()))
    if missing := [name for name in network.ports["inputs"] if name not in tensors]:
        raise Refusal(f"{path} has no batch for the Input {listing(missing)}.")
    return {"outputs": {name: values.tolist() for name, values in network.run(tensors).items()}}


def main(usage: str) -> None:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    print_result(lambda: predict(parser.parse_args().file))
