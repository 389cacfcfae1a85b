"""A plan from the disk is the plan that would have been made."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest

import engine
from benchmarks.cpu.cases import TEMPLATES
from engine import ops
from engine.backends import cache, stored
from engine.backends.cpu import jit, plan_code
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cpu.processor import host
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from engine.backends.stored import source_digest
from engine.checks.training import build
from engine.core import plan_cache, session
from engine.core.dispatch import apply
from engine.core.elementwise import Elementwise
from engine.core.op import Op, Placeholder
from engine.core.session import Planned, Session
from engine.core.structure import structure_of
from engine.core.variable import Variable
from engine.kernels.dtypes import FLOAT32
from engine.kernels.plan import Libraries
from engine.kernels.records import Unstorable, class_name, dumps, loads
from engine.plan import describe
from engine.train import Examples, Trainer, make_clipping, make_loss, make_optimizer
from tests.support.data import assert_identical, blobs, chain, layer

X, Y = blobs(24).values()


@pytest.fixture
def made(tmp_path, monkeypatch):
    """Keeps plans in an empty folder, and lists those that had to be made."""
    programs, make_plan = [], session.make_plan
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(stored, "source_digest", lambda: "source")
    monkeypatch.setattr(jit, "_look_up", cache.KERNELS.read)  # A new process has no kernel in its memory.
    monkeypatch.setattr(session, "make_plan", lambda program: programs.append(program) or make_plan(program))
    return programs


def trainer(device="cpu", slope=0.1, width=8, loss=None, optimizer=None, **settings):
    document = chain(
        layer("x", "Input", shape=[6]),
        layer("fc", "Linear", out_features=width),
        layer("relu", "LeakyReLU", negative_slope=slope),
        layer("drop", "Dropout", p=0.2),
        layer("head", "Linear", out_features=3),
    )
    return Trainer(
        build(document),
        Examples({"x": X}, {"head": Y}),
        loss=make_loss({"type": "CrossEntropyLoss", **(loss or {})}),
        optimizer=make_optimizer({"type": "Adam", **(optimizer or {})}),
        device=device,
        **{"batch_size": 8, **settings},
    )


def trained(**settings):
    (one := trainer(**settings)).advance(3)
    return one.weights()


def test_the_same_training_again_plans_and_writes_nothing_and_gives_the_same_bits(made, monkeypatch):
    first = trained(threads=1)
    monkeypatch.setattr(plan_code, "kernel_source", lambda *_: pytest.fail("written again"))
    assert_identical(trained(threads=3), first)
    assert len(made) == 1


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"optimizer": {"lr": 0.5}}, False),
        ({"optimizer": {"eps": 0.5}}, True),
        ({"optimizer": {"weight_decay": 0.5}}, True),
        ({"loss": {"label_smoothing": 0.1}}, True),
        ({"clipping": make_clipping({"max_norm": 0.1})}, True),
        ({"slope": 0.2}, True),
        ({"width": 9}, True),
        ({"batch_size": 6}, True),
        ({"freeze": ["fc"]}, True),
        ({"seed": 1}, None),
    ],
)
def test_changed_settings_give_what_they_would_with_no_cache(change, is_new, made, monkeypatch):
    trained(device="numpy")
    weights = trained(device="numpy", **change)
    assert is_new is None or len(made) == 1 + is_new
    monkeypatch.setattr(stored, "source_digest", lambda: None)
    assert_identical(weights, trained(device="numpy", **change))


def test_the_key_holds_the_target_the_processor_and_the_source(made, monkeypatch):
    written, kernel_source = [], plan_code.kernel_source
    monkeypatch.setattr(plan_code, "kernel_source", lambda *both: written.append(1) or kernel_source(*both))
    monkeypatch.setattr(plan_code, "load_named", lambda *_: pytest.fail("found"))
    trained()
    count = len(written)
    trained(device=CpuBackend(processor=replace(host(), name="generic")))
    assert (len(made), len(written)) == (1, 2 * count)
    trained(device="numpy")
    monkeypatch.setattr(stored, "source_digest", lambda: "another")
    trained(device="numpy")
    assert len(made) == 3


def test_any_change_to_the_source_shows_and_one_made_while_running_turns_the_cache_off(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "ENGINE_FOLDER", tmp_path)
    monkeypatch.setattr(stored, "_imported_at", np.inf)
    assert source_digest.__wrapped__() is None
    (tmp_path / "plan").mkdir()
    digests = set()
    for text in ("MAX = 1", "MAX = 2"):
        (tmp_path / "plan" / "rules.py").write_text(text)
        digests.add(source_digest.__wrapped__())
    assert len(digests - {None}) == 2
    monkeypatch.setattr(stored, "_imported_at", 0)
    assert source_digest.__wrapped__() is None


def test_graphs_that_differ_in_one_value_or_one_layout_have_different_structures():
    def structure(values=(0.0,) * 2000, order=None, dtype=FLOAT32, swapped=False):
        with engine.Graph().as_default():
            x, weight = apply(Placeholder((2, 2000), FLOAT32)), Variable((2, 2000), dtype, order=order)
            terms = x * engine.tensor(np.float32(values)), weight.astype(FLOAT32)
            return structure_of([ops.subtract(*terms[:: -1 if swapped else 1])], [x])[0]

    middles = [(0.0,) * 1000 + (value,) + (0.0,) * 999 for value in (1.0, -0.0)]
    others = [*map(structure, middles), structure(order=(1, 0)), structure(dtype="int32")]
    assert len({structure(), structure(), structure(swapped=True), *others}) == 6


def test_an_op_that_the_engine_does_not_define_is_planned_each_time(made, monkeypatch):
    monkeypatch.setattr(plan_cache, "MIN_STORED_KERNELS", 0)
    monkeypatch.setattr(Op, "by_name", dict(Op.by_name))
    for factor in (2, 3):
        scaled = type("Scaled", (Elementwise,), {"formula": lambda _, x, factor=factor: x * factor})
        with engine.Graph().as_default():
            y = apply(scaled(), x := apply(Placeholder((), FLOAT32)))
        assert Session(NumpyBackend()).compile([y], [x]).run({x: 1}) == [factor]


def test_each_of_the_engines_ops_can_be_named():
    assert all(class_name(op) for op in Op.by_name.values() if not op.__module__.startswith("tests."))


def rewrite(folder, change):
    """Changes each entry, and gives it the digest that it then needs."""
    for entry in list(folder.iterdir()):
        cache.PLANS.write(entry.name, change(cache.PLANS.read(entry.name)))


DAMAGES = {
    "cut short": lambda root: [each.write_bytes(each.read_bytes()[:-9]) for each in root.glob("plans/*")],
    "another's": lambda root: shutil.copy(*root.glob("plans/*")),
    "not records": lambda root: rewrite(root / "plans", lambda _: b"not JSON"),
    "foreign classes": lambda root: rewrite(root / "plans", lambda text: text.replace(b"engine.", b"other.")),
    "one kernel lost": lambda root: next(root.glob("kernels/*")).unlink(),
    "all kernels lost": lambda root: shutil.rmtree(root / "kernels"),
}


def some_quick(names, *quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.full) for name in names]


@pytest.mark.parametrize("damage", some_quick(DAMAGES, "cut short", "one kernel lost"))
def test_a_damaged_cache_costs_only_time(damage, made, tmp_path):
    first = trained()
    DAMAGES[damage](tmp_path)
    assert_identical(trained(), first)


@pytest.mark.parametrize("name", ["os:system", "engine.backends.cache:Path", "engine.core.session:Session"])
def test_records_make_nothing_but_the_engines_values(name):
    with pytest.raises(Unstorable):
        loads(json.dumps([[name], ["text", [0, 0]], 1]).encode())


def test_records_keep_types_bits_and_identity():
    shared = [1]
    value = (1, 1.0, True, -0.0, np.inf, "1", None, b"\xff", range(2, 9, 3), {(): shared}, shared, [1], {2})
    assert repr(read := loads(dumps(value))) == repr(value)
    assert read[9][()] is read[10] is not read[11]
    array = np.arange(6, dtype=np.int32).reshape(2, 3).T
    assert repr(loads(dumps((array, np.float32(0.1))))) == repr((array, np.float32(0.1)))
    with pytest.raises(Unstorable):
        dumps(dataclass(type("Own", (), {}))())


@pytest.mark.parametrize("name", some_quick(TEMPLATES, "lstm-forecaster"))
@pytest.mark.parametrize(
    "target",
    [CpuBackend.target, replace(CudaBackend.target, libraries=Libraries("bf16"))],
    ids=["cpu", "gpu"],
)
def test_a_templates_plan_is_read_as_it_was_made(name, target, made):
    one = replace(TEMPLATES[name], batch_size=8).trainer(1, "numpy")
    step = one._assignments(one.shapes[0], 8)
    made.clear()
    first, again = (Planned(target, [], effects=step, cache=plan_cache.PlanCache()) for _ in range(2))
    assert len(made) == 1
    assert describe(again.plan) == describe(first.plan)
    assert [each.signature for each in again.plan.kernels] == [each.signature for each in first.plan.kernels]
    assert [*again.variables.values()] == [*first.variables.values()]
    assert repr([*again.constants.values()]) == repr([*first.constants.values()])
