"""Defines the recipe: what it takes, besides a graph and weights, to use a trained model."""

from dataclasses import dataclass, field, replace
from typing import Any

from app.data.dataset import MissingRules, Spelling
from app.errors import Refusal
from app.learning.lineage import Lineage
from app.learning.preprocessing import Preprocessing
from app.learning.splits import MAX_FOLDS, Holdout
from app.learning.weight_remapping import AxisRemap
from engine.document import Binding, setup
from engine.layers.ensemble import Ensemble
from engine.layers.network import Network
from engine.limits import limits_lifted
from engine.train import make_loss
from engine.train.losses import MaskedLoss, SequenceLoss
from engine.train.step import Objective


@dataclass(frozen=True)
class WeightedLoss:
    config: dict[str, Any]
    weight: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """Holds every decision made about the training data. Jobs, checkpoints and downloads store its fields."""

    args: dict[str, Any] = field(default_factory=dict)
    input_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    output_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    vocabularies: dict[str, int] = field(default_factory=dict)
    # Weights that were trained elsewhere come with none of these.
    preprocessing: Preprocessing | None = None
    losses: dict[str, WeightedLoss] = field(default_factory=dict)
    holdout: Holdout | None = None
    gap_rules: MissingRules = field(default_factory=MissingRules)
    spellings: dict[str, Spelling] = field(default_factory=dict)
    """Records by column how training's cells were read."""
    lineage: Lineage | None = None
    """Records the rows that the weights have seen. It is None where no record was kept."""
    moves: tuple[AxisRemap, ...] = ()
    """Records how the job rearranged the weights of `init_from`."""
    renames: dict[str, str] = field(default_factory=dict)
    """Names the tensors of `init_from` that the job loaded under another name."""
    parent_members: int = 1
    """Counts the members that `init_from` had."""
    members: int = 1
    """With several, the weights are those of so many copies of the network, whose outputs are averaged."""

    def __post_init__(self) -> None:
        if not 1 <= self.members <= MAX_FOLDS:
            raise ValueError(f"an ensemble has up to {MAX_FOLDS} members")

    @classmethod
    def bound(cls, args: dict[str, Any], preprocessing: Preprocessing) -> "Recipe":
        inputs = {name: encoder.shape for name, encoder in preprocessing.inputs.items()}
        outputs = {name: target.shape for name, target in preprocessing.targets.items()}
        vocabularies = {
            name: encoder.vocabulary for name, encoder in preprocessing.inputs.items() if encoder.vocabulary
        }
        return cls(args, inputs, outputs, vocabularies, preprocessing)

    @property
    def binding(self) -> Binding:
        targets = self.preprocessing.targets if self.preprocessing else {}
        kinds = {name: target.gives for name, target in targets.items()}
        encoders = self.preprocessing.inputs.values() if self.preprocessing else ()
        future = next((each for each in encoders if each.is_future), None)
        args = {"horizon": future.shape[0]} if future else {}
        if self.preprocessing and self.preprocessing.continues_text:  # Its classes are on the last axis.
            args["outputs"] = max(self.vocabularies.values())
        return Binding(self.input_shapes, self.output_shapes, self.vocabularies, kinds, args)

    @property
    def objective(self) -> Objective:
        targets, objective = self.preprocessing.targets if self.preprocessing else {}, {}
        for name, each in self.losses.items():
            loss = make_loss(each.config)
            if name in targets and targets[name].continues_text:
                loss = SequenceLoss(loss)
            objective[name] = (
                MaskedLoss(loss) if name in targets and targets[name].has_blanks else loss,
                each.weight,
            )
        return objective

    def for_rows(self, threshold: float | None) -> Preprocessing:
        if self.preprocessing is None:
            raise Refusal(
                "These weights were uploaded without preprocessing or class names, so they can only predict "
                "from `tensors`. To use them on rows or datasets, train a job with `init_from` them."
            )
        return self.preprocessing.with_threshold(threshold)

    def with_threshold(self, threshold: float | None) -> "Recipe":
        return self if threshold is None else replace(self, preprocessing=self.for_rows(threshold))

    def suits(self, network: Network) -> bool:
        """Returns whether the preprocessing, if any, feeds this network's Inputs and reads its outputs."""
        integers = {name for name, port in network.inputs.items() if port.dtype == "int64"}
        is_fed = network.input_shapes.keys() == self.input_shapes.keys() and integers == set(
            self.vocabularies
        )
        return self.preprocessing is None or (
            is_fed and self.output_shapes.keys() <= network.output_shapes.keys()
        )

    def network(self, graph: Any) -> Network:
        """Returns the graph's network, with no weights yet."""
        result = setup(graph, self.args, self.binding)
        if result.network is None:
            raise invalid_model_refusal(result.report.to_json())
        return result.network

    def stored_network(self, graph: Any) -> Network:
        """Returns the network of an existing job or checkpoint, whatever the limits now are."""
        with limits_lifted():
            return self.network(graph)

    def ensemble(self, graph: Any) -> Ensemble:
        """Returns what holds a checkpoint's tensors: a network for each member, with no weights yet."""
        return Ensemble([self.network(graph) for _ in range(self.members)])

    def stored_ensemble(self, graph: Any) -> Ensemble:
        with limits_lifted():
            return self.ensemble(graph)


def invalid_model_refusal(report: dict[str, Any]) -> Refusal:
    errors = [problem["message"] for problem in report["problems"] if problem["severity"] == "error"]
    more = f" ({len(errors) - 1} more in `problems`.)" if errors[1:] else ""
    return Refusal(f"The model has a problem: {errors[0]}{more}", report["problems"])
