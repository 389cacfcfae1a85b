"""What it takes, besides a graph and weights, to use a trained model."""

from dataclasses import dataclass, field
from typing import Any

from app.data.preprocessing import Preprocessing
from app.data.splits import Holdout
from app.errors import Refusal
from engine.document import Binding, setup
from engine.layers.network import Network


@dataclass(frozen=True)
class Recipe:
    """Stored with every job and checkpoint, and in downloads: keep its fields."""

    args: dict[str, Any] = field(default_factory=dict)
    input_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    output_sizes: dict[str, int] = field(default_factory=dict)
    vocabularies: dict[str, int] = field(default_factory=dict)
    # Weights that were trained elsewhere come with none of these.
    preprocessing: Preprocessing | None = None
    loss: dict[str, Any] | None = None
    holdout: Holdout | None = None

    @classmethod
    def bound(cls, args: dict[str, Any], preprocessing: Preprocessing) -> "Recipe":
        shapes = {name: feed.shape for name, feed in preprocessing.inputs.items()}
        sizes = {name: target.size for name, target in preprocessing.targets.items()}
        vocabularies = {
            name: feed.vocabulary for name, feed in preprocessing.inputs.items() if feed.vocabulary
        }
        return cls(args, shapes, sizes, vocabularies, preprocessing)

    @property
    def binding(self) -> Binding:
        targets = self.preprocessing.targets if self.preprocessing else {}
        tasks = {name: target.task for name, target in targets.items()}
        return Binding(self.input_shapes, self.output_sizes, self.vocabularies, tasks)

    def suits(self, network: Network) -> bool:
        """Whether the preprocessing, if there is any, feeds this network's Inputs and reads its output."""
        integers = {name for name, port in network.inputs.items() if port.dtype == "int64"}
        ends = (set(network.input_shapes), set(network.output_shapes), integers)
        fed = (set(self.input_shapes), set(self.output_sizes), set(self.vocabularies))
        return self.preprocessing is None or ends == fed

    def network(self, graph: Any) -> Network:
        """The graph's network, with no weights yet."""
        result = setup(graph, self.args, self.binding)
        if result.network is None:
            raise faulty_model(result.report.to_json())
        return result.network


def faulty_model(report: dict[str, Any]) -> Refusal:
    errors = [problem["message"] for problem in report["problems"] if problem["severity"] == "error"]
    more = f" ({len(errors) - 1} more in `problems`.)" if errors[1:] else ""
    return Refusal(f"The model has a problem: {errors[0]}{more}", report["problems"])
