"""The pretrained transformers through the GPU's plan, its sources and its libraries' descriptors."""

import pytest

from benchmarks.gpu.backbones import NAMES, fine_tuned
from benchmarks.gpu.cases import padded_examples
from benchmarks.gpu.whole_steps import check_whole_steps
from engine.backends.cuda.module import Module
from engine.checks.training import trainer_on
from engine.document import setup
from engine.kernels.plan import Libraries
from engine.train import Predictor
from tests.engine.backends.test_cuda_templates import BUILDS, on_numpy
from tests.engine.support.cuda_host import compile_with_nvrtc, require_compilers
from tests.engine.support.fake_gpu import fake_backend
from tests.support.data import assert_within
from tests.support.sweeping import sampled


@pytest.mark.full
@pytest.mark.parametrize(("name", "build"), list(zip(NAMES, BUILDS * 2, strict=True)))
def test_a_step_of_real_width_compiles(name, build):
    require_compilers()
    case, (architecture, precision) = fine_tuned(name), build
    network = setup(case.graph, {"depth": 1}, case.binding).network
    rows = case.batch_size
    module = Module(trainer_on(network, on_numpy(Libraries(precision)), rows, rows).plan(rows))
    assert compile_with_nvrtc(module.source, architecture).keys() >= {e.name for e in module.entries.values()}


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
def test_training_on_the_stand_in_agrees_with_the_reference(name):
    found = check_whole_steps(fine_tuned(name, is_tiny=True), fake_backend("fp32", min_work=0))
    assert found["exp_avg"]["difference"] < 1e-3


@pytest.mark.parametrize(
    "name", [sampled(name, quick=name in ("dinov2-small", "all-MiniLM-L6-v2")) for name in NAMES]
)
def test_embeddings_on_the_stand_in_agree_with_the_reference(name):
    network = fine_tuned(name, is_tiny=True).network()
    examples, _ = padded_examples(network, 4)
    ours, reference = (
        Predictor(network, backend).embed(examples, 4, "pool")
        for backend in (fake_backend("fp32", min_work=0), "numpy")
    )
    assert_within(ours, reference, 1e-4)


@pytest.mark.full
def test_lora_on_the_stand_in_agrees_with_the_reference():
    case = fine_tuned("all-MiniLM-L6-v2", is_tiny=True, lora={"rank": 4})
    trainers = [
        trainer_on(case.network(), backend, 4, 4, type="SGD", lr=0.1)
        for backend in (fake_backend("fp32", min_work=0), "numpy")
    ]
    for trainer in trainers * 2:
        trainer.advance(1)
    ours, reference = (trainer.weights() for trainer in trainers)
    assert reference["encoder.0.linear1.lora_B"].any()
    for name, expected in reference.items():
        assert_within(ours[name], expected, 1e-3)
