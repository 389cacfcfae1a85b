"""Defines the layers with which a loss is drawn."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from engine import ops
from engine.core.tensor import BATCH, Tensor
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import FLOAT32, Shape
from engine.layers.normalization import unit_length
from engine.layers.standard import PerPosition, StandardLayer

_NEVER = -1e30  # a logit whose share of a softmax is 0


class LossLayer(StandardLayer):
    """Runs in training and validation alone, so no prediction may depend on it."""

    min_batch_size: ClassVar[int] = 1
    """Above 1, the layer compares the rows of a batch, which therefore cannot run in parts."""


@dataclass(eq=False)
class TargetInput(LossLayer, family="Input"):
    """Gives the true answer, for a loss of your own.

    It has the shape of the output that predicts it. A class is one-hot, and numbers are scaled as that output
    gives them. Prediction does not ask for it, so it may lead only to a LossTerm.
    """

    output: Annotated[int, About("Which output's target it gives, counted from 0.", minimum=0)] = 0
    min_inputs = 0
    max_inputs = 0

    def forward(self, target: Tensor) -> Tensor:
        return target


@dataclass(eq=False)
class LossTerm(LossLayer, family="Loss"):
    """Adds the mean of its input to the loss, and gives it a curve of its own.

    The layers that lead only to terms run in training and validation, and never in prediction.
    """

    weight: Annotated[float, About("How much it counts. With 0, it is only measured.", minimum=0)] = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return ops.mean(x.reshape((x.shape[0], -1)).astype(FLOAT32), 1, keepdims=True)


@dataclass(eq=False)
class KLDivergence(StandardLayer, family="Loss"):
    """Measures how far a code is from standard normal, for a variational autoencoder.

    It gives the sum of (mean² + variance - log variance - 1) / 2 over a sample's values, in nats.
    """

    divisor: Annotated[
        float, About("Divides the sum. Beside a loss that is a mean over values, give their number.", above=0)
    ] = 1.0

    min_inputs = 2
    max_inputs = 2
    input_names = ("mean", "log_variance")

    def build(self, mean: Shape, log_variance: Shape) -> None:
        if mean != log_variance:
            raise ShapeError("a mean and a log variance of one shape", [mean, log_variance])

    def forward(self, mean: Tensor, log_variance: Tensor) -> Tensor:
        terms = mean * mean + ops.exp(log_variance) - log_variance - 1
        return ops.sum(terms.reshape((mean.shape[0], -1)), 1, keepdims=True) * (0.5 / self.divisor)


@dataclass(eq=False)
class ContrastiveLoss(LossLayer, family="Loss"):
    """Draws the vectors of a batch's rows together where their labels are equal, and apart elsewhere.

    It is the supervised contrastive loss, on cosine similarities. A row whose label no other row of its batch
    has is only pushed away by the others. Follow it with a LossTerm.
    """

    temperature: Annotated[float, About("The lower, the more the nearest rows count.", above=0)] = 0.1

    min_inputs = 2
    max_inputs = 2
    input_names = ("vectors", "labels")
    min_batch_size = 3  # Of two rows, each is the other's nearest whatever the weights.

    def build(self, vectors: Shape, labels: Shape) -> None:
        if len(vectors) != 1:
            raise ShapeError("one vector for each sample", [vectors], "Insert a Flatten before it.")

    def forward(self, vectors: Tensor, labels: Tensor) -> Tensor:
        if (rows := vectors.shape[0]) == BATCH:  # Setup needs only the shape, and counts costs by the row.
            return ops.sum(vectors, 1, keepdims=True)
        unit, numbers = unit_length(vectors), ops.arange(rows)
        is_self = ops.equal(numbers.reshape((rows, 1)), numbers)
        similarities = ops.matmul(unit, unit.transpose((1, 0))) * (1 / self.temperature)
        scores = ops.log_softmax(ops.where(is_self, _NEVER, similarities), 1)
        agrees = ops.equal(labels.reshape((rows, 1, -1)), labels.reshape((1, rows, -1)))
        differences = ops.sum(1 - agrees.astype(FLOAT32), 2)
        is_partner = ops.equal(ops.where(is_self, 1, differences), 0)
        partners = ops.sum(is_partner.astype(scores.dtype), 1, keepdims=True)
        anchors = ops.sum((partners > 0).astype(scores.dtype))
        own = ops.sum(ops.where(is_partner, scores, 0), 1, keepdims=True) / ops.where(
            partners > 0, partners, 1
        )
        # The mean over all rows is then that over the rows with a partner.
        return own * (-rows / ops.where(anchors > 0, anchors, 1))


@dataclass(eq=False)
class StopGradient(PerPosition, family="Loss"):
    """Passes its input on, but keeps what follows from training the layers before it.

    Explanations still look through it.
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.stop_gradient(x) if self.training else x


@dataclass(eq=False)
class EmbeddingOutput(PerPosition, family="Loss"):
    """Marks its input as the model's embedding, which exports then give after the predictions."""

    def forward(self, x: Tensor) -> Tensor:
        return x
