"""Holds one job's share of the cluster in the driver: a placement group, with an actor in each bundle."""

from typing import Any

import ray
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from app.cluster.compatibility import identity
from app.cluster.discovery import last_line
from app.cluster.messages import ClusterConfig, Demand, Endpoint, Reservation


@ray.remote
class LayersmithWorker:
    def open(self, config: ClusterConfig, servers_identity: str) -> Endpoint:
        from app.cluster.relay import open_relay  # The driver has no need of the engine.

        if (own := identity()) != servers_identity:
            raise RuntimeError(f"its node now has Layersmith {own}, and the server {servers_identity}")
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        return open_relay(config, ray.get_runtime_context().get_node_id(), host)


class PlacementGroupHandle:
    """Ray grants all of a group or none, so two jobs never each hold half of what they need."""

    def __init__(self, demand: Demand, config: ClusterConfig, own_identity: str) -> None:
        self.demand, self._opening = demand, (config, own_identity)
        self.reservation: Reservation | None = None
        bundle = {"CPU": demand.cores, "GPU": demand.gpus, "memory": demand.memory_bytes}
        self._group = placement_group(
            [{key: float(amount) for key, amount in bundle.items() if amount}] * demand.replicas,
            strategy="PACK",
            bundle_label_selector=[{"ray.io/node-id": f"in({','.join(demand.node_ids)})"}] * demand.replicas,
        )
        self._actors: list[Any] = []
        self._endpoints: list[Any] = []

    def advance(self) -> None:
        if self.reservation is None and placement_group_table(self._group)["state"] == "CREATED":
            self._actors = list(map(self._actor, range(self.demand.replicas)))
            self._endpoints = [actor.open.remote(*self._opening) for actor in self._actors]
            self.reservation = Reservation()
        if self.reservation == Reservation():
            ready, starting = ray.wait(self._endpoints, num_returns=len(self._endpoints), timeout=0)
            try:
                endpoints = ray.get(ready if starting else self._endpoints)
                self.reservation = Reservation(() if starting else tuple(endpoints))
            except ray.exceptions.RayError as error:
                self.reservation = Reservation(failure=last_line(error))

    def release(self) -> None:
        """Gives the group back, which ends its actors too."""
        remove_placement_group(self._group)

    def _actor(self, index: int) -> Any:
        return LayersmithWorker.options(  # type: ignore[attr-defined]
            num_cpus=self.demand.cores,
            num_gpus=self.demand.gpus,
            memory=self.demand.memory_bytes,
            scheduling_strategy=PlacementGroupSchedulingStrategy(self._group, index),
        ).remote()
