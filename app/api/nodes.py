"""This route lists the machines that train: a cluster's nodes, or the server's own."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from app.api.catalogue import Device
from app.api.common import Bench, Page, PageQuery, Reply, router_for

router = router_for("nodes")


class NodeJob(Reply):
    id: int
    device: str


class Node(Reply):
    name: str
    address: str | None = Field(description="Null without a cluster.")
    cores: int
    memory_bytes: int = Field(description="On a cluster, what Ray lets jobs reserve.")
    devices: list[Device] = Field(description="Empty if it takes no jobs, or has yet to be checked.")
    problem: str | None
    jobs: list[NodeJob] = Field(description="Those that have a worker on it.")


class Nodes(Page[Node]):
    cluster: str | None = Field(description="What `--ray` was given, or null.")
    problem: str | None = Field(description="Why no job can start on the cluster.")


@router.get("/nodes", response_model=Nodes)
def list_nodes(bench: Bench, paging: PageQuery) -> Any:
    executor, jobs_on = bench.supervisor.executor, bench.supervisor.jobs_on
    nodes = [
        asdict(node)
        | {"jobs": [NodeJob(id=job, device=device) for job, device in jobs_on(node.name).items()]}
        for node in executor.nodes()
    ]
    return paging.paginate(nodes) | {"cluster": executor.cluster, "problem": executor.problem}
