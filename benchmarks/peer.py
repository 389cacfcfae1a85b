"""Training in stock PyTorch: eager, with fused Adam, channels-last images and flushed denormals."""

import gc
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from types import ModuleType
from typing import Any

import torch
from torch.nn import functional

from engine.checks.training import build
from engine.document import Binding
from engine.formats.pytorch import pytorch_source
from engine.kernels.dtypes import Array

Captured = tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor]  # with the rows it reads, and its loss


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.benchmark = True


def exported_module(graph: Any, binding: Binding | None = None) -> torch.nn.Module:
    """Returns the document's PyTorch export, with the weights that the engine starts from."""
    source, states = pytorch_source(graph, binding=binding), build(graph, binding).get_states()
    # `torch.compile` looks for the source's functions in its module.
    home = sys.modules["exported"] = ModuleType("exported")
    exec(source.text, vars(home))
    module: torch.nn.Module = home.Model()
    module.load_state_dict(
        {key: torch.from_numpy(states[name]) for key, name in source.checkpoint_names.items()}
    )
    return module


def _stored(values: Array) -> torch.Tensor:
    """Images have their channels last, so that a batch is a plain copy of rows."""
    tensor = torch.from_numpy(values)
    return tensor.movedim(1, -1).contiguous() if tensor.ndim == 4 else tensor


class Peer:
    """Whole numbers as targets are classes, and any others are fitted by squared error."""

    captures = False

    def __init__(
        self,
        model: torch.nn.Module,
        inputs: Array | list[Array],
        targets: Array,
        batch_size: int,
        device: str = "cpu",
        *,
        bf16: bool = False,
        compiled: bool = False,
    ) -> None:
        torch.set_flush_denormal(True)
        self.device, self.batch_size, self.bf16 = device, batch_size, bf16
        given = inputs if isinstance(inputs, list) else [inputs]
        self.inputs = [_stored(values).to(device) for values in given]
        self.targets = torch.from_numpy(targets).to(device)
        self.model = model.to(device)
        if any(values.ndim == 4 for values in given):
            self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=1e-3, fused=True, capturable=self.captures
        )
        measure = functional.mse_loss if self.targets.is_floating_point() else functional.cross_entropy

        def loss(wanted: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
            return measure(self.model(*batch), wanted)

        if compiled:
            torch.compiler.reset()  # Or it soon tires of compiling one function anew, and runs it eagerly.
        self._loss = torch.compile(loss, dynamic=False) if compiled else loss

    def train_epoch(self) -> float:
        """Gives the mean loss, which also waits for the device."""
        *_, total = self._epoch()
        return float(total) / len(self.targets)

    def steps(self) -> Iterator[torch.Tensor]:
        """One epoch after another, a step at a time."""
        while True:
            yield from self._epoch()

    def _epoch(self) -> Iterator[torch.Tensor]:
        total = torch.zeros((), device=self.device)
        for rows in torch.split(torch.randperm(len(self.targets), device=self.device), self.batch_size):
            yield total.add_(self.step(rows), alpha=len(rows))

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        picked = (values.index_select(0, rows) for values in self.inputs)
        batch = [values.movedim(-1, 1) if values.ndim == 4 else values for values in picked]
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if self.bf16 else nullcontext():
            loss = self._loss(self.targets.index_select(0, rows), *batch)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        return loss.detach()


class GraphedPeer(Peer):
    """The whole step is one CUDA graph. A short last batch has a graph of its own."""

    captures = True

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        if len(rows) not in self._graphs:
            self._graphs[len(rows)] = self._capture(rows.clone())
        graph, captured_rows, loss = self._graphs[len(rows)]
        captured_rows.copy_(rows)
        graph.replay()
        return loss

    @cached_property
    def _graphs(self) -> dict[int, Captured]:
        return {}

    def _capture(self, rows: torch.Tensor) -> Captured:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(3):  # PyTorch picks its kernels and makes the optimizer's state here.
                super().step(rows)
        torch.cuda.synchronize()
        self.optimizer.zero_grad()
        # Garbage may hold the engine's device memory, and freeing that would spoil the capture.
        gc.collect()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            return graph, rows, super().step(rows)


def peers_for(device: str) -> dict[str, type[Peer]]:
    return {"eager": Peer} if device == "cpu" else {"eager": Peer, "graphed": GraphedPeer}


def accuracy_of(model: torch.nn.Module, inputs: Array, labels: Array, device: str = "cpu") -> float:
    model.to(device).eval()
    with torch.no_grad():
        batches = torch.split(torch.from_numpy(inputs), 500)
        guesses = torch.cat([model(batch.to(device)).argmax(1) for batch in batches])
    return float((guesses.cpu().numpy() == labels).mean())
