"""Damaged, hostile and unsuitable files get a sentence, and cost little."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from engine.document import setup
from engine.errors import EngineError
from engine.formats.onnx_import import OnnxFile
from tests.engine.formats.onnx_support import imported, written
from tests.engine.formats.torch_models import exported, made

PORTS = "(float[N,4] x) => (float[N,4] y)"
IMAGES = "(float[N,1,4,4] x) => (float[N,1,H,W] y)"
HUGE = 2**40
DOUBLINGS = " ".join(f"c{n + 1} = Concat<axis=0>(c{n}, c{n})" for n in range(50))


def refusal(model):
    with pytest.raises(EngineError) as caught:
        imported(model)
    return str(caught.value)


@pytest.mark.parametrize("place", ["initializer", "attribute", "unused"])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_external_data_is_never_read_from_the_path_that_it_names(place, is_flagged, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(np.ones(4, np.float32).tobytes())
    tensor = onnx.TensorProto(
        name="w", dims=[4], data_type=onnx.TensorProto.FLOAT, data_location=is_flagged * 1
    )
    tensor.external_data.add(key="location", value="weights.bin")
    model = written(PORTS, "y = Relu(x)" if place == "unused" else "y = Add(x, w)")
    if place == "attribute":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        model.graph.initializer.append(tensor)
    assert "keeps its weights in a separate file, `weights.bin`, which did not come" in refusal(model)


@pytest.mark.parametrize(
    ("place", "copies", "words"),
    [
        ({"length": "17"}, 1, "cut short"),
        ({"offset": "17"}, 1, "cut short"),
        ({"offset": "4"}, 1, "`w0` in this ONNX file is damaged"),
        ({"offset": "-4"}, 1, "no valid place"),
        ({}, 5, "belongs to another model"),
    ],
)
def test_external_data_must_fit_its_file(place, copies, words, tmp_path):
    (tmp_path / "upload").write_bytes(bytes(16))
    model = written(PORTS, "y = Add(x, w0)")
    for number in range(copies):
        tensor = model.graph.initializer.add(name=f"w{number}", dims=[4], data_type=onnx.TensorProto.FLOAT)
        for key, value in {"location": "w.data", **place}.items():
            tensor.external_data.add(key=key, value=value)
    (tmp_path / "model").write_bytes(model.SerializeToString())
    with pytest.raises(EngineError, match=words):
        OnnxFile(tmp_path / "model", {"w.data": tmp_path / "upload"})


@pytest.mark.parametrize(
    ("ports", "body", "weights"),
    [
        (PORTS, "c = ConstantOfShape(s)  y = Add(x, c)", {"s": [HUGE, 4]}),
        (PORTS, "c = ConstantOfShape(s)  d = Exp(c)  y = MatMul(x, d)", {"s": [4, 2**24]}),
        (PORTS, "c = Expand(one, s)  y = Add(x, c)", {"s": [2**31, 2**31, 4], "one": 1.0}),
        (PORTS, "y = Expand(x, s)", {"s": [HUGE, 1, 4]}),
        (PORTS, "y = Tile(x, s)", {"s": [1, HUGE]}),
        (PORTS, "c = Tile(w, s)  y = Add(x, c)", {"w": (4, 4), "s": [2**20, 2**20]}),
        (PORTS, "c = Range(a, b, a)  y = Add(x, c)", {"a": 1.0, "b": 1e15}),
        (PORTS, "c = ConstantOfShape(s)  d = MatMul(c, c)  y = Add(x, d)", {"s": [4000, 4000]}),
        (PORTS, "y = Pad(x, p)", {"p": [0, HUGE, 0, 0]}),
        (PORTS, 'y = Pad<mode="wrap">(x, p)', {"p": [0, HUGE, 0, 0]}),
        (IMAGES, "y = Pad(x, p)", {"p": [0, 0, 2**30, 2**30, 0, 0, 0, 0]}),
        (IMAGES, "y = Resize(x, , , s)", {"s": [2, 1, HUGE, HUGE]}),
        (IMAGES, f"y = LpPool<kernel_shape=[2,2], pads=[{HUGE},0,0,0]>(x)", {}),
        (IMAGES, f"y = ConvTranspose<strides=[{HUGE},1]>(x, w)", {"w": (1, 1, 2, 2)}),
        (f"(float[N,{HUGE}] x) => (float[N,4] y)", "y = Relu(x)", {}),
        (PORTS, f"{DOUBLINGS} y = Add(x, c50)", {"c0": (4,)}),
    ],
)  # fmt: skip
def test_a_few_bytes_cannot_ask_for_much_memory(ports, body, weights):
    model = written(ports, body, **weights)
    tracemalloc.start()
    try:
        assert refusal(model).startswith("This ONNX model cannot be imported. `")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "sentence"),
    [
        (b"", "names no opset"),
        (b"\x08\x07\x3a\xff\xff\x03", "damaged or cut short"),
        (written(PORTS, "y = Relu(x)", opset=6), "opset 6, and opsets 7 to"),
        (written(PORTS, "a = Relu(y)  y = Add(x, a)"), "`a` (Relu) reads `y`, which nothing before it gives"),
        (written(PORTS, "y = mine.Relu(x)"), "`y` (mine.Relu) has no matching layer"),
        (written(PORTS, "y = Softmax<axis=0>(x)"), "`y` (Softmax) works across the rows of a batch"),
        (written(PORTS, "y = MatMul(x, w)", w=(5, 4)), "`y` (MatMul) is malformed"),
        (written(PORTS, "y = MatMul(x, w)", w=np.full((4, 4), np.nan)), "hold NaN or infinity"),
        (written("(float16[N,4] x) => (float16[N,4] y)", "y = Relu(x)"), "`x` (input) is of type float16"),
        (
            written(PORTS, "s = Shape<end=1>(x)  n = Cast<to=1>(s)  y = Div(x, n)"),
            "`y` (Div) depends on the size of the batch",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(model, sentence):
    assert sentence in refusal(model)


def test_a_message_stays_short_whatever_the_file():
    body = " ".join(f"a{n} = mine.Turn(x)" for n in range(500))
    model = written(PORTS, f"{body} y = Sum({','.join(f'a{n}' for n in range(500))})")
    model.graph.node[0].name = "`\n" * 10_000
    message = refusal(model)
    assert "`a7` and 492 more (mine.Turn) has no matching layer" in message
    assert len(message) < 300
    assert "\n" not in message


def flipped(data, random):
    damaged = bytearray(data)
    for place in random.integers(len(data), size=random.integers(1, 4)):
        damaged[place] = random.integers(256)
    return bytes(damaged[: random.integers(len(data))] if random.random() < 0.05 else damaged)


def rewired(data, random):
    """Damage that protobuf does not notice, so that it reaches the operators."""
    model = onnx.ModelProto.FromString(data)
    node, other = (model.graph.node[at] for at in random.integers(len(model.graph.node), size=2))
    number = int(random.choice([0, 1, -1, 2, -2, 3, 7, 2**31, -(2**31), 2**63 - 1, -(2**63)]))
    match random.integers(5):
        case 0:
            node.op_type = other.op_type
            del node.attribute[:]
            node.attribute.extend(list(other.attribute) if other is not node else [])
        case 1 if node.input:
            node.input[random.integers(len(node.input))] = random.choice(
                ["", "x", *other.input, *other.output]
            )
        case 2:
            tensor = model.graph.initializer[random.integers(len(model.graph.initializer))]
            array = numpy_helper.to_array(tensor)
            forms = [array.T, array.ravel(), array[None], array.ravel()[:0], array.astype(float), array > 0]
            tensor.CopyFrom(numpy_helper.from_array(forms[random.integers(len(forms))], tensor.name))
        case _ if node.attribute:
            attribute = node.attribute[random.integers(len(node.attribute))]
            if attribute.ints:
                attribute.ints[random.integers(len(attribute.ints))] = number
            elif attribute.HasField("t"):
                attribute.t.CopyFrom(numpy_helper.from_array(np.full(attribute.t.dims, number)))
            else:
                attribute.i, attribute.f = number, random.choice([number, np.nan, np.inf])
    return model.SerializeToString()


@pytest.mark.parametrize("count", [12, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("damage", [flipped, rewired])
@pytest.mark.parametrize("name", ["branches", "images", "deep_lstm", "gpt", "padded"])
def test_a_damaged_file_gives_a_valid_model_or_a_sentence(name, damage, count):
    data, random, refused = exported(made(name)), np.random.default_rng(count), 0
    for _ in range(count):
        try:
            found = imported(damage(data, random))
        except EngineError:
            refused += 1
        else:
            assert (
                setup(found.graph).network.check_states({k: v.shape for k, v in found.weights.items()}).exact
            )
    assert refused
