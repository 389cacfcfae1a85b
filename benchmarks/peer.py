"""Training in stock PyTorch: eager, with fused Adam, channels-last pictures and flushed denormals."""

from contextlib import nullcontext
from functools import cached_property

import torch

from benchmarks.twin import twin_of
from engine.kernels.dtypes import Array
from engine.layers.network import Network


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.benchmark = True


class Peer:
    captures = False

    def __init__(
        self,
        network: Network,
        inputs: Array,
        labels: Array,
        batch_size: int,
        device: str = "cpu",
        *,
        bf16: bool = False,
    ) -> None:
        torch.set_flush_denormal(True)
        self.device, self.batch_size, self.bf16 = device, batch_size, bf16
        self.inputs, self.labels = torch.from_numpy(inputs).to(device), torch.from_numpy(labels).to(device)
        self.model = twin_of(network).to(device)
        if inputs.ndim == 4:
            self.inputs = self.inputs.contiguous(memory_format=torch.channels_last)
            self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=1e-3, fused=True, capturable=self.captures
        )

    def train_epoch(self) -> float:
        """Gives the mean loss, which also waits for the device."""
        total = torch.zeros((), device=self.device)
        for rows in torch.split(torch.randperm(len(self.inputs), device=self.device), self.batch_size):
            total += self.step(rows) * len(rows)
        return float(total) / len(self.inputs)

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if self.bf16 else nullcontext():
            loss = torch.nn.functional.cross_entropy(self.model(self.inputs[rows]), self.labels[rows])
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        return loss.detach()


class GraphedPeer(Peer):
    """The whole step is one CUDA graph, so every batch must be whole."""

    captures = True

    def step(self, rows: torch.Tensor) -> torch.Tensor:
        graph, captured_rows, loss = self._captured
        captured_rows.copy_(rows)
        graph.replay()
        return loss

    @cached_property
    def _captured(self) -> tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor]:
        rows, graph = torch.arange(self.batch_size, device=self.device), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(3):  # PyTorch picks its kernels and makes the optimizer's state here.
                super().step(rows)
        torch.cuda.synchronize()
        self.optimizer.zero_grad()
        with torch.cuda.graph(graph):
            return graph, rows, super().step(rows)
