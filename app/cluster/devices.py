"""Lists the devices that a job may ask a cluster for."""

from typing import Any, get_args

from app.cluster.messages import ClusterState
from app.errors import Refusal
from engine.errors import show_value
from engine.kernels.dtypes import Precision


class ClusterDevices:
    """Keeps every device ever seen, since a node may come back. Until all are known, none is refused."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], dict[str, Any]] = {}
        self._is_known = False

    def update(self, state: ClusterState) -> None:
        found = [device for node in state.nodes for device in node.devices]
        self._seen = self._seen | {(device["backend"], device["description"]): device for device in found}
        self._is_known = bool(found) and all(node.devices or not node.cores for node in state.nodes)

    def offered(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "backend": self.backend_for(name),
                "description": ", ".join(sorted(device["description"] for device in alike))
                or "a node's processor",
                "precisions": self.precisions_of(name),
            }
            for name in ("cpu", "cuda")
            if (alike := self._kind(name)) or name == "cpu"
        ]

    def backend_for(self, device: str) -> str:
        if device not in ("auto", "cpu", "cuda"):
            raise Refusal(
                f"A cluster has no device {show_value(device)}. "
                "Choose `auto`, `cpu` or `cuda`: Ray picks the GPU."
            )
        if device == "cuda" and self._is_known and not self._kind("cuda"):
            raise Refusal("The device `cuda` cannot be used: no node of the cluster has a GPU that works.")
        return "cuda" if device == "cuda" or (device == "auto" and self._kind("cuda")) else "cpu"

    def precisions_of(self, device: str) -> list[Precision]:
        gpus = self._kind("cuda") if self.backend_for(device) == "cuda" else []
        had = {"fp32"}.union(*(gpu["precisions"] for gpu in gpus))
        return [precision for precision in get_args(Precision) if precision in had]

    def check_precision(self, device: str, precision: str) -> None:
        if precision not in self.precisions_of(device) and (self._is_known or device == "cpu"):
            raise Refusal(
                f"The device `{device}` cannot train in {show_value(precision)} on any node. Choose `fp32`."
            )

    def check_replicas(self, device: str, replicas: int) -> None:
        """Accepts any number. Nodes may yet join, so a job that is too wide waits, and says for what."""

    def _kind(self, name: str) -> list[dict[str, Any]]:
        return [device for device in self._seen.values() if device["name"].startswith(name)]
