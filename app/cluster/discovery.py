"""Finds the cluster's nodes and checks each, in the driver."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from app.cluster.messages import RayNode

_SECONDS_BETWEEN_SURVEYS = 20  # of a node that is unusable, since it may be fixed


@dataclass
class _Survey:
    task: Any = None
    answer: dict[str, Any] | None = None
    due: float = 0.0


class NodeDiscovery:
    def __init__(self, identity: str) -> None:
        self._identity = identity
        self._surveys: dict[str, _Survey] = {}
        # A process for each, so that what has been installed since is seen.
        self._surveyor = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_surveyor())

    def nodes(self) -> tuple[RayNode, ...]:
        alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        self._surveys = {node["NodeID"]: self._surveys.get(node["NodeID"], _Survey()) for node in alive}
        nodes = list(map(self._node, alive))
        namesakes = Counter(node.name for node in nodes)
        named = (replace(n, name=f"{n.name}-{n.id[:6]}") if namesakes[n.name] > 1 else n for n in nodes)
        return tuple(sorted(named, key=lambda node: (not node.devices, node.name)))

    def recheck(self, node_ids: tuple[str, ...]) -> None:
        """Has these nodes surveyed again."""
        for node_id in self._surveys.keys() & node_ids:
            self._surveys[node_id].due = 0

    def _node(self, found: dict[str, Any]) -> RayNode:
        address, resources = found["NodeManagerAddress"], found["Resources"]
        name = found["NodeManagerHostname"] if found["NodeName"] in ("", address) else found["NodeName"]
        cores, gpus, memory = (int(resources.get(key, 0)) for key in ("CPU", "GPU", "memory"))
        node = RayNode(found["NodeID"], name, address, cores, gpus, memory)
        if not cores or (answer := self._answer(node.id)) is None:
            return node
        if problem := self._problem(answer):
            return replace(node, problem=problem)
        return with_devices(node, answer)

    def _problem(self, answer: dict[str, Any]) -> str | None:
        advice = f"Install the server's Layersmith, {self._identity}, where Ray runs on that node."
        if "error" in answer:
            return f"Layersmith does not load there ({answer['error']}). {advice}"
        if answer["identity"] != self._identity:
            return f"It has Layersmith {answer['identity']}. {advice}"
        return None

    def _answer(self, node_id: str) -> dict[str, Any] | None:
        survey = self._surveys[node_id]
        if survey.task is None and time.monotonic() >= survey.due:
            there = NodeAffinitySchedulingStrategy(node_id, soft=False)
            survey.task = self._surveyor.options(scheduling_strategy=there).remote()
        if survey.task is not None and ray.wait([survey.task], timeout=0)[0]:
            try:
                answer = ray.get(survey.task)
            except ray.exceptions.RayError as error:
                answer = {"error": last_line(error)}
            pause = _SECONDS_BETWEEN_SURVEYS if self._problem(answer) else float("inf")
            survey.task, survey.answer, survey.due = None, answer, time.monotonic() + pause
        return survey.answer


def with_devices(node: RayNode, answer: dict[str, Any]) -> RayNode:
    """Returns the node with the devices that its survey found, and with GPUs only if Ray's choice is safe."""
    processor, *gpus = answer["devices"]
    # Ray hands out any of the first `node.gpus`, and cannot be told to pass one over.
    if node.gpus and (not gpus or any(number < node.gpus for number in answer["unusable_gpus"])):
        problem = f"Its GPUs cannot be used: {answer['no_gpu']}"
        if gpus:
            problem += " Or start Ray there with only the other GPUs in CUDA_VISIBLE_DEVICES."
        return replace(node, gpus=0, devices=[processor], problem=problem)
    return replace(node, gpus=min(node.gpus, len(gpus)), devices=[processor, *gpus[: node.gpus]])


def _surveyor() -> Callable[[], dict[str, Any]]:
    def survey_node() -> dict[str, Any]:
        """Surveys a node. It is nested so that it travels as code, to nodes without Layersmith too."""
        try:
            from app.cluster.compatibility import survey

            return survey()
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    return survey_node


def last_line(error: BaseException) -> str:
    """Returns the last line of an error, as Ray's errors hold whole tracebacks."""
    cause = getattr(error, "cause", None) or error
    return (str(cause).strip() or repr(cause)).splitlines()[-1].strip().rstrip(".")
