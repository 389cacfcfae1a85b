"""The checks of whole steps, streaming and timing, on all that stands in for a GPU."""

from dataclasses import replace

import pytest

from benchmarks.gpu import timing, whole_steps
from benchmarks.gpu.cases import CASES, PADDING, Case, padded_examples
from benchmarks.gpu.streaming import check_streaming
from benchmarks.gpu.whole_steps import check_whole_steps
from engine import ops
from engine.backends import numpy as reference
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from engine.checks import Disagreement
from engine.kernels.plan import Libraries
from engine.ops.attention import attend
from tests.engine.support.fake_gpu import fake_backend
from tests.support.data import chain, layer

WIDE_ROWS = Case(
    chain(layer("x", "Input", shape=[300]), layer("head", "Linear", out_features=3)), batch_size=8
)


def rounding(precision):
    return NumpyBackend(replace(CudaBackend.target, libraries=Libraries(precision)))


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("table", "fp32"),
        *(
            pytest.param(name, precision, marks=pytest.mark.full)
            for name in ("mlp-wide", "cnn", "lstm")
            for precision in ("fp32", "tf32", "bf16")
        ),
        pytest.param("attention-masked-causal", "bf16", marks=pytest.mark.full),
    ],
)
def test_whole_steps_pass_on_the_stand_in(name, precision):
    assert set(check_whole_steps(CASES[name], fake_backend(precision))) >= {"forward", "exp_avg", "change"}


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_whole_steps_pass_with_room_to_spare_in_another_order_of_sums(name):
    figures = check_whole_steps(CASES[name], CpuBackend())["exp_avg"]
    assert figures["difference"] < figures["limit"] / 2


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in CASES if name != "resnet18"])  # That one takes minutes.
def test_rounding_alone_stays_within_what_a_case_allows(name):
    assert check_whole_steps(CASES[name], rounding("bf16"))


class SkipsLateRows(CudaBackend):
    """Its data has zeros past the rows that a trainer's own first-step check reads."""

    def place(self, host):
        faulty = host.copy()
        if host.size == 30 * CASES["table"].batch_size * 11 // 4:
            faulty[-30 * 4 :] = 0
        return super().place(faulty)


def test_a_fault_in_four_rows_of_a_whole_batch_is_caught():
    with pytest.raises(Disagreement, match="differs from the reference"):
        check_whole_steps(CASES["table"], fake_backend(kind=SkipsLateRows))


def test_a_fault_in_the_optimizer_is_caught():
    with pytest.raises(Disagreement, match=r"The change of .* differs from the reference"):
        check_whole_steps(CASES["table"], fake_backend(sabotage=("sqrtf(", "fabsf(")))


def test_a_fault_that_the_rounded_reference_shares_does_not_widen_the_limits(monkeypatch):
    as_tf32 = reference.as_tf32
    monkeypatch.setattr(reference, "as_tf32", lambda values: as_tf32(values) * 1.2)
    with pytest.raises(Disagreement, match="even on NumPy"):
        check_whole_steps(CASES["mlp-wide"], rounding("tf32"))


@pytest.mark.full
def test_a_query_gradient_that_is_a_fifth_too_small_is_caught_in_bf16(monkeypatch):
    def faulty(query, *others):
        return attend(query * 0.8 + ops.stop_gradient(query) * 0.2, *others)

    def take_steps(case, backend):
        with monkeypatch.context() as patch:
            if backend is device:
                patch.setattr("engine.layers.attention.attend", faulty)
            return real_steps(case, backend)

    device, real_steps = rounding("bf16"), whole_steps._take_steps
    monkeypatch.setattr(whole_steps, "_take_steps", take_steps)
    with pytest.raises(Disagreement, match=r"\(query\) differs from the reference"):
        check_whole_steps(CASES["attention"], device)


def test_rows_of_tokens_end_in_padding_of_many_lengths():
    examples, _ = padded_examples(CASES["attention-masked"].network(), 32)
    assert len(set((examples.inputs["tokens"] == PADDING).sum(1))) > 16


def test_streamed_steps_equal_resident_ones():
    assert check_streaming(WIDE_ROWS, fake_backend)["parts"] >= 8


class FillsOneHalf(CudaBackend):
    def pipe(self, memory):
        pipe = super().pipe(memory)
        return lambda half, fill: pipe(0, fill)


def test_a_faulty_pipe_is_caught():
    with pytest.raises(Disagreement, match="not identical"):
        check_streaming(WIDE_ROWS, lambda: fake_backend(kind=FillsOneHalf))


def test_a_run_that_never_streamed_does_not_pass():
    with pytest.raises(Disagreement, match="did not stream"):
        check_streaming(WIDE_ROWS, NumpyBackend)


@pytest.mark.parametrize(("min_ratio", "status"), [(0, None), (1e9, "failed")])
def test_a_timing_keeps_its_figures_whether_or_not_it_falls_short(monkeypatch, min_ratio, status):
    monkeypatch.setattr("benchmarks.peer.allow_tf32", lambda allowed: None)  # It would outlast the test.
    result = timing.time_steps(timing.Workload(WIDE_ROWS, {"eager": min_ratio}), "cpu", max_steps=2)
    assert result.get("status") == status
    assert {"ms", "against_eager", "launches"} <= set(result)
