"""Training in stock PyTorch: eager, with fused Adam, channels-last pictures and flushed denormals."""

import torch

from benchmarks.twin import twin_of
from engine.kernels.dtypes import Array
from engine.layers.network import Network


class Peer:
    def __init__(
        self, network: Network, inputs: Array, labels: Array, batch_size: int, device: str = "cpu"
    ) -> None:
        torch.set_flush_denormal(True)
        self.device, self.batch_size = device, batch_size
        self.inputs, self.labels = torch.from_numpy(inputs).to(device), torch.from_numpy(labels).to(device)
        self.model = twin_of(network).to(device)
        if inputs.ndim == 4:
            self.inputs = self.inputs.contiguous(memory_format=torch.channels_last)
            self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-3, fused=True)

    def train_epoch(self) -> float:
        """Gives the mean loss, which also waits for the device."""
        total = torch.zeros((), device=self.device)
        for rows in torch.split(torch.randperm(len(self.inputs), device=self.device), self.batch_size):
            loss = torch.nn.functional.cross_entropy(self.model(self.inputs[rows]), self.labels[rows])
            self.optimizer.zero_grad()
            torch.autograd.backward(loss)
            self.optimizer.step()
            total += loss.detach() * len(rows)
        return float(total) / len(self.inputs)
