"""Evaluating a dataset, beside onnxruntime on the same checkpoint: `python -m benchmarks.evaluation_speed`.

Our side is one request to a real server, timed by its client: it finds the held-out rows, encodes them,
predicts and scores. The peer only runs the ONNX download, on rows that are encoded already, at its best batch
size. Both are warm, they take turns, and each one's best turn counts.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import onnxruntime
import typer

from benchmarks.cpu import cases
from benchmarks.cpu.cases import Case
from benchmarks.serving import served
from benchmarks.workloads import best_seconds
from engine.backends.cores import core_count
from engine.document import Binding
from engine.kernels.dtypes import Array
from tests.support.client import Client
from tests.support.data import npz

GOAL = 1.3
MODELS = ["cnn", "resnet20", "resnet18", "transformer"]
"""These have the goal. Any other workload of `benchmarks.cpu` can be named."""
# With few classes, its checkpoint takes one step.
CASES = cases.CASES | {"resnet18": replace(cases.CASES["resnet18"], binding=Binding(outputs={"fc": 10}))}
PEER_BATCH_SIZES = (1, 4, 16, 64, 256, 1024)
MAX_FLOPS, MAX_VALUES, MAX_ROWS, MIN_ROWS = 3e11, 2**25, 100_000, 128
_TRAINED_ROWS = 16


def dataset_of(api: Client, inputs: Mapping[str, Array], targets: Array) -> Any:
    """Uploads the rows. Images go as bytes, as they would from files."""
    stored = {
        name: (values * 40 + 128).clip(0, 255).astype(np.uint8) if values.ndim == 4 else values
        for name, values in inputs.items()
    }
    return api.dataset(npz(y=targets, **stored))


def peer_for(api: Client, checkpoint_id: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(api.download(checkpoint_id, format="onnx"), options)


def run_peer(peer: onnxruntime.InferenceSession, inputs: Mapping[str, Array], rows: int, size: int) -> None:
    for start in range(0, rows, size):
        peer.run(None, {name: values[start : min(rows, start + size)] for name, values in inputs.items()})


def prepare(api: Client, case: Case) -> tuple[int, Any]:
    """Returns a checkpoint that has seen every class, and a dataset that it has not seen."""
    network = case.network()
    width, flops = sum(map(np.prod, network.input_shapes.values())), case.flops_per_step / case.batch_size / 3
    rows = max(MIN_ROWS, int(min(MAX_ROWS, MAX_FLOPS / flops, MAX_VALUES / width)))
    inputs, targets = case.data(network, rows + max(_TRAINED_ROWS, network.output_shape()[0]))
    for name, count in network.token_counts.items():
        inputs[name][-1] = count - 1  # The vocabulary is fitted to the rows that are learnt.
    learnt, held_out = (
        dataset_of(api, {name: values[part] for name, values in inputs.items()}, targets[part])
        for part in (np.s_[rows:], np.s_[:rows])
    )
    data = {"inputs": {name: name for name in inputs}, "task": case.task, "validation": 0}
    job = api.train(api.model(case.graph), learnt, "y", data, batch_size=_TRAINED_ROWS, epochs=1)
    return job["last_checkpoint_id"], held_out


def race(api: Client, case: Case, checkpoint_id: int, dataset: Any, turns: int) -> tuple[str, float]:
    """Returns the cells of the table, and the speed-up."""
    start, evaluate = time.perf_counter(), partial(api.evaluate, checkpoint_id, dataset)
    rows, first = evaluate()["rows"], time.perf_counter() - start
    run = partial(run_peer, peer_for(api, checkpoint_id), case.data(case.network(), rows)[0])
    sizes = [size for size in PEER_BATCH_SIZES if size <= rows // 8]
    size = sizes[np.argmin(best_seconds([partial(run, rows // 8, size) for size in sizes], rounds=1))]
    rest = partial(time.sleep, 0.2)  # The peer's threads spin for a while after its last batch.
    _, ours, theirs = best_seconds([rest, evaluate, partial(run, rows, size)], turns)
    return f"{rows:,} | {ours:.2f} s ({first:.2f} s) | {theirs:.2f} s ({size})", theirs / ours


def main(names: Annotated[list[str] | None, typer.Argument()] = None, turns: int = 3) -> None:
    print("| Model | Rows | Layersmith (the first time) | onnxruntime (its batch) | Speed-up |")
    print("|---" * 5 + "|")
    is_short = False
    with served() as (_, api):
        for name in names or MODELS:
            cells, ratio = race(api, CASES[name], *prepare(api, CASES[name]), turns)
            print(f"| {name} | {cells} | {ratio:.2f}× |", flush=True)
            is_short |= name in MODELS and ratio < GOAL
    raise typer.Exit(is_short)


if __name__ == "__main__":
    typer.run(main)
