"""A layer that is made of existing ops exports with no code of its own."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest
import torch

from engine import Layer, Parameter, get_default_graph, layers, ops
from engine.backends.numpy import NumpyBackend
from engine.core.dispatch import apply
from engine.core.elementwise import Elementwise
from engine.core.op import Assign, Const, Foreign, Op, Placeholder, VariableV2
from engine.core.variable import Variable, filled, normal
from engine.document import setup
from engine.errors import EngineError
from engine.fields import About
from engine.formats import idioms
from engine.formats.onnx_export import builder, write_onnx
from engine.formats.onnx_export import op_rules as onnx_rules
from engine.formats.pytorch import op_rules as pytorch_rules
from engine.formats.pytorch import pytorch_source
from engine.formats.pytorch.overrides import OVERRIDES as PYTORCH_OVERRIDES
from engine.layers.dropout import drop
from engine.layers.standard import LAYER_TYPES, PerPosition, StandardLayer
from engine.ops import attention
from tests.engine.formats.exports import (
    assert_exports_agree,
    loaded_module,
    made_up,
    module_of,
    node,
    one_layer,
    onnx_file,
    shaken,
)
from tests.engine.formats.onnx_support import assert_agrees
from tests.engine.formats.test_exports import EMBED, MORE_CASES, TOKENS
from tests.engine.layers.test_against_pytorch import CASES, case
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.data import chain
from tests.support.sweeping import sampled

NEW = {}


def new(kind):
    NEW[kind.__name__] = dataclass(eq=False)(kind)
    kind.family = "Dense"
    return kind


@pytest.fixture(autouse=True)
def _in_the_catalogue(monkeypatch):
    for name, kind in NEW.items():
        monkeypatch.setitem(LAYER_TYPES, name, kind)


@new
class Snake(PerPosition):
    """Has a parameter."""

    def declare(self):
        self.alpha = Parameter(initializer=filled(0.5))

    def build(self, shape):
        self.alpha.initialize(shape[-1:])

    def forward(self, x):
        return x + ops.tanh(x * self.alpha) ** 2 / self.alpha


@new
class RunningCenter(StandardLayer):
    """Has a buffer, which it changes in training after reading it."""

    def declare(self):
        self.center = Variable(None, initializer=filled(1))
        self.register_persistent("center")

    def build(self, shape):
        self.center.initialize(shape)

    def before(self):
        return self.center * 1

    def forward(self, x):
        y = x * self.before()
        if not self.training:
            return y
        moved = ops.assign(self.center, self.center * 0.9 + ops.stop_gradient(ops.mean(x, 0)) * 0.1)
        with get_default_graph().control_dependencies([moved]):
            return y + self.center


class Gate(Layer):
    """Is in no catalogue."""

    def __init__(self, width):
        self.value, self.gate = layers.Linear(width), layers.Linear(width, bias=False)

    def forward(self, x):
        return self.value(x) * ops.sigmoid(self.gate(x))


@new
class GatedStack(PerPosition):
    """Has sublayers at two depths and in a list, calls one twice, and only reads the weight of another."""

    width: Annotated[int, About("Its features.")] = 4

    def declare(self):
        self.gates, self.norm = [Gate(self.width), layers.Mish(), Gate(self.width)], layers.LayerNorm()
        self.scales = [Parameter(np.full(self.width, 2.0)), Parameter(np.linspace(1, 2, self.width))]
        self.tied = layers.Linear(self.width, bias=False).setup((self.width,))

    def forward(self, x):
        x = self.norm(x)
        for gate in self.gates:
            x = x + gate(x)
        return ops.matmul(self.norm(x) * self.scales[0] + self.scales[1], self.tied.weight)


@new
class PerFrame(StandardLayer):
    """Folds an axis into the batch, and also puts the batch second."""

    def declare(self):
        self.conv, self.mix = layers.Conv1d(2, 3, padding=1), layers.Linear(3)

    def forward(self, x):
        rows, frames, *rest = x.shape
        y = self.conv(x.reshape((rows * frames, *rest))).reshape((rows, frames, -1))
        return self.mix(y.transpose((1, 0, 2))).transpose((1, 0, 2))


@new
class Smooth(StandardLayer):
    """Has a scan with a weight, and two outputs."""

    reverse: Annotated[bool, About("Start at the end.")] = False

    def declare(self):
        self.weight = Parameter(initializer=normal(0.3))

    def build(self, shape):
        self.weight.initialize((shape[1], shape[1]))

    def forward(self, x):
        def step(state, given, weight):
            state = ops.tanh(ops.linear(state, weight) + given)
            return [state, state * 2]

        start, steps = ops.zeros((x.shape[0], x.shape[2])), x.transpose((1, 0, 2))
        (last,), (every,) = ops.scan(step, [start], [steps], [self.weight], self.reverse)
        return [every.transpose((1, 0, 2)), last]


@new
class Compared(StandardLayer):
    """Has two inputs, which it joins along the batch, and constants."""

    min_inputs = max_inputs = 2

    def forward(self, a, b):
        both = ops.softmax(ops.concat([a, b], 0) * [1.0, -2.0, 0.5])
        first, second = ops.split(both, [a.shape[0]] * 2, 0)
        best = ops.gather(ops.constant([3.0, 5.0]), ops.argmax(first, 1))  # 2 is clamped.
        return ops.concat([ops.abs(first - second), best.reshape((-1, 1))], 1)


@new
class Reader(StandardLayer):
    """Makes a mask in one sublayer, obeys it in another and by hand, and passes it on."""

    def declare(self):
        self.embed, self.rnn = layers.Embedding(9, 4, padding_idx=0), layers.GRU(3)

    def forward(self, tokens):
        sequence, _ = self.rnn(self.embed(tokens))
        y = ops.where(sequence.mask.reshape((*tokens.shape, 1)), sequence + 1, -1)
        y.mask = sequence.mask
        return y


@new
class Noisy(PerPosition):
    def forward(self, x):
        return drop(x, 0.25, self.training)


@dataclass(frozen=True)
class Doubled(Elementwise):
    """Is an op that no format has a rule for."""

    def formula(self, x):
        return x * 2


@new
class Faulty(StandardLayer):
    fault: Annotated[Literal["counts", "cuts", "assigns", "invents"], About("What it does wrong.")]

    def declare(self):
        self.calls = np.float32(0)
        self.register_persistent("calls")

    def forward(self, x):
        if self.fault == "cuts":
            return x + ops.sum(ops.split(x, [x.shape[0] - 1, 1], 0)[0], 0)
        if self.fault == "invents":
            return apply(Doubled(), x)
        return x / x.shape[0] if self.fault == "counts" else x + ops.assign(self.calls, self.calls + 1)


NEW_CASES = [
    case("Snake", (3, 5, 4)),
    case("RunningCenter", (5, 3)),
    case("GatedStack", (3, 5, 4)),
    case("PerFrame", (2, 3, 2, 5)),
    case("Smooth", (3, 5, 4)),
    case("Smooth", (3, 5, 4), reverse=True),
    case("Compared", (7, 3), (7, 3)),
]


@pytest.mark.parametrize(("kind", "inputs", "config"), NEW_CASES)
def test_values_gradients_state_and_both_exports(kind, inputs, config):
    layer = LAYER_TYPES[kind](**config)
    module = assert_layer_agrees(NumpyBackend(), layer, inputs)
    assert sorted(layer.get_states()) == sorted(module.state_dict())
    graph, batches = one_layer(kind, inputs, config)
    assert_exports_agree(graph, batches=batches)


def test_masks_pass_into_and_out_of_a_traced_layer():
    assert_exports_agree(chain(TOKENS, node("read", "Reader"), node("snake", "Snake"), node("mean", "Mean")))
    assert_exports_agree(chain(TOKENS, EMBED, node("stack", "GatedStack", repeat=2), node("mean", "Mean")))


def test_the_files_are_tidy_and_the_onnx_one_imports_back():
    new_layers = node("a", "Snake"), node("b", "GatedStack"), node("c", "GatedStack", share="b")
    graph = chain(node("x", "Input", shape=[4]), *new_layers, node("d", "Mish"))
    network = shaken(graph)
    assert_exports_agree(graph)
    content = onnx_file(graph, network)
    assert b"Gemm" in content and b"LayerNormalization" in content
    assert_agrees(content, [*made_up(network, 3).values()])
    text = pytorch_source(graph).text
    for line in (
        "self.alpha = nn.Parameter(torch.full((4,), 0.5))",
        "return x + torch.tanh(x * self.alpha) ** 2.0 / self.alpha",
        "self.value = nn.Linear(4, 4)",
        "return x * torch.tanh(F.softplus(x))",
    ):
        assert f"        {line}\n" in text
    assert text.count("class Gate(") == text.count("self.b(") - 1 == 1


def test_a_traced_module_follows_its_mode():
    torch.manual_seed(0)
    graph = chain(node("x", "Input", shape=[50]), node("noisy", "Noisy"))
    module, x = loaded_module(graph, shaken(graph)), torch.ones(200, 50)
    assert module(x).equal(x)
    assert (module.train()(x) == 0).float().mean() == pytest.approx(0.25, abs=0.03)


def test_a_fresh_module_starts_as_the_engine_does():
    graph = chain(node("x", "Input", shape=[4]), node("a", "GatedStack"), node("b", "Snake"))
    ours, theirs = setup(graph).network.get_states(), module_of(pytorch_source(graph).text).state_dict()
    for name in ("a.scales.0", "a.scales.1", "b.alpha"):
        assert np.array_equal(ours[name], theirs[name])


@pytest.mark.parametrize(
    ("fault", "cause", "writers"),
    [
        ("counts", "computes a number from the batch size", (write_onnx, pytorch_source)),
        ("cuts", "cuts some off", (write_onnx, pytorch_source)),
        ("invents", "uses the op Doubled", (write_onnx, pytorch_source)),
        ("assigns", "changes its state in evaluation", (write_onnx,)),
    ],
)
def test_what_would_be_wrong_in_a_file_is_refused(fault, cause, writers):
    graph = chain(node("x", "Input", shape=[4]), node("odd", "Faulty", fault=fault))
    for write in writers:
        with pytest.raises(EngineError, match=rf"`odd` \(Faulty\) cannot be written .*{cause}"):
            write(graph, {})


def test_a_gradient_that_would_read_an_overwritten_buffer_is_refused(monkeypatch):
    monkeypatch.setattr(RunningCenter, "before", lambda self: self.center)
    with pytest.raises(EngineError, match="before it was assigned"):
        assert_layer_agrees(NumpyBackend(), RunningCenter(), [(5, 3)])


def test_a_shared_layer_shares_the_parameters_in_its_lists():
    stacks = node("a", "GatedStack"), node("b", "GatedStack", share="a")
    network = setup(chain(node("x", "Input", shape=[4]), *stacks)).network
    assert [*network.children["b"].scales] == [*network.children["a"].scales]
    assert all(name.startswith("a.") for name in network.get_states())


ONLY_IN_GRADIENTS = "Scatter PoolGradient ConvolutionWeightGradient FusedAttentionGradient Recalled"


def test_every_op_of_a_forward_pass_has_both_exports():
    abstract = {Op.by_name["Elementwise"], Op.by_name["Comparison"]}
    by_the_writers = {Placeholder, VariableV2, Const, Op.by_name["Scan"], Assign, idioms.Identity}
    others = {*abstract, *by_the_writers, Foreign, *map(Op.by_name.get, ONLY_IN_GRADIENTS.split())}
    kinds = [kind for kind in Op.by_name.values() if kind.__module__.startswith("engine.")]
    needed = {kind for kind in (*kinds, *idioms.IDIOMS) if not issubclass(kind, idioms.REWRITTEN)} - others
    assert needed - {*onnx_rules.OP_RULES} == needed - {*pytorch_rules.OP_RULES} == set()


@pytest.fixture
def _no_overrides(monkeypatch):
    for overrides in (builder.OVERRIDES, PYTORCH_OVERRIDES):
        for name in [*overrides]:
            # In training, a batch norm corrects its variance by a number that comes of the batch size.
            if overrides is builder.OVERRIDES or not name.startswith("BatchNorm"):
                monkeypatch.delitem(overrides, name)


# Between them, these use the ops that the overrides usually hide.
QUICK = "Conv1d ConvTranspose1d MaxPool1d AvgPool1d AdaptiveAvgPool1d GroupNorm ArgSort Gather Embedding GRU"


@pytest.mark.usefixtures("_no_overrides")
@pytest.mark.parametrize(
    ("kind", "inputs", "config"),
    [sampled(*each.values, id=each.id, quick=each.values[0] in QUICK.split()) for each in CASES + MORE_CASES],
)
def test_each_layer_needs_no_override(kind, inputs, config):
    graph, batches = one_layer(kind, inputs, config)
    assert_exports_agree(graph, batches=batches)


@pytest.mark.usefixtures("_no_overrides")
@pytest.mark.parametrize("is_long", [False, True])
def test_masked_attention_needs_no_override(is_long, monkeypatch):
    if is_long:
        monkeypatch.setattr(attention, "MAX_SCORES_KEPT", 4)
    encoder = node("encoder", "TransformerEncoderLayer", nhead=2, dim_feedforward=3, is_causal=True)
    graph = chain(TOKENS, EMBED, node("at", "PositionalEmbedding", kind="sinusoidal"), encoder)
    assert_exports_agree(graph)
    network = shaken(graph)
    module = loaded_module(graph, network).train()
    module(torch.from_numpy(made_up(network, 2)["tokens"])).square()[..., 0].sum().backward()
    assert module.encoder.self_attn.in_proj_weight.grad.abs().sum() > 0
