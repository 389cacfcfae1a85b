"""Every template through the GPU's plan, its sources and its libraries' descriptors."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import distribution

import numpy as np
import pytest
import torch

from benchmarks.gpu_checklist import OF_EACH_KIND, TEMPLATES
from engine.backends.cuda.backend import CudaBackend
from engine.backends.cuda.module import Module
from engine.backends.numpy import NumpyBackend
from engine.checks import check_training
from engine.checks.comparison import difference
from engine.checks.training import build, made_up, reduced, trainer_on
from engine.kernels.plan import Libraries
from tests.engine.support.cuda_host import compile_with_nvrtc, require_compilers
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.twin import twin_of
from tests.support.server import ROOT
from tests.support.sweeping import sampled

BUILDS = [("sm_75", "fp32"), ("sm_80", "tf32"), ("sm_90", "bf16")]
DEEP = ("resnet-20", "resnet-18", "mobilenet")  # In bf16 these miss the usual limit, in PyTorch too.
# Their kinds of kernel and of library call are all in other templates.
ALIKE = (
    "audio-and-table",
    "resnet-18",
    "photo-cnn",
    "picture-and-table",
    "vision-transformer",
    "autoencoder",
)


def on_numpy(libraries):
    return NumpyBackend(replace(CudaBackend.target, libraries=libraries))


@pytest.mark.parametrize(
    ("name", "architecture", "precision"),
    [
        sampled(name, *each, quick=number % len(BUILDS) == turn and name not in ALIKE)
        for number, name in enumerate(TEMPLATES)
        for turn, each in enumerate(BUILDS)
    ],
)
def test_a_full_size_step_compiles_with_the_arguments_that_it_is_given(name, architecture, precision):
    require_compilers()
    plan = trainer_on(build(TEMPLATES[name]), on_numpy(Libraries(precision)), 64, 64).plan(64)
    module = Module(plan)
    widths = compile_with_nvrtc(module.source, architecture)
    for number, entry in module.entries.items():
        pointers = 1 if entry.takes_table else len(entry.buffers)
        assert widths[entry.name] == [8] * pointers + [4] * bool(plan.kernels[number].time)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        sampled(name, precision, quick=name not in ALIKE if precision == "fp32" else name in OF_EACH_KIND)
        for name in TEMPLATES
        for precision in ("fp32", "bf16")
        if precision == "fp32" or name not in DEEP
    ],
)
def test_the_plan_on_numpy_agrees_with_the_reference(name, precision):
    found = check_training(reduced(TEMPLATES[name]), on_numpy(Libraries(precision, min_work=0)))
    assert found["difference"] <= (1e-3 if precision == "fp32" else 5e-2)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("table-mlp", "bf16"), ("small-cnn", "bf16"), ("temporal-cnn", "tf32"), ("lstm-forecaster", "fp32")],
)
def test_the_calls_and_the_sources_agree_with_the_reference(name, precision):
    backend = fake_backend(precision, min_work=0)
    assert check_training(reduced(TEMPLATES[name]), backend)["difference"] <= (
        1e-3 if precision == "fp32" else 1e-2
    )
    assert backend.toolkit.cublaslt.epilogues
    assert ("cnn" in name) == (
        {"conv_fprop", "conv_dgrad", "conv_wgrad"} == set(backend.toolkit.cudnn.executed)
    )


@pytest.mark.parametrize("name", [sampled(name, quick=name == "resnet-20") for name in DEEP])
def test_a_deep_network_in_bf16_is_as_close_to_fp32_as_under_pytorchs_autocast(name):
    graph = TEMPLATES[name] | {
        "layers": [each for each in TEMPLATES[name]["layers"] if each["type"] != "Dropout"]
    }
    network = reduced(graph).train()
    examples, _ = made_up(network, 8)
    twin, tensors = (
        twin_of(network),
        [torch.from_numpy(*each.values()) for each in (examples.inputs, examples.targets)],
    )

    def theirs(rounds):
        with torch.autocast("cpu", torch.bfloat16, enabled=rounds):
            loss = torch.nn.functional.cross_entropy(twin(tensors[0]), tensors[1])
        return np.concatenate(torch.autograd.grad(loss, list(twin.parameters())), None)

    def ours(libraries):
        network.initialize(0)
        before = {name: param.numpy() for name, param in network.named_params()}
        (trainer := trainer_on(network, on_numpy(libraries), 8, 8, type="SGD", lr=1)).advance(1)
        after = trainer.weights()
        return np.concatenate([before[name] - after[name] for name in before], None)

    allowed = 1.25 * difference(theirs(True), theirs(False))
    assert 0.01 < difference(ours(Libraries("bf16", min_work=0)), ours(None)) < allowed


def sanitized(*arguments):
    require_compilers()
    # The sanitizer must be loaded first, and it wraps the C++ library's exceptions.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = (
        "detect_leaks=0:malloc_context_size=0"  # It would record a stack for each of NVRTC's allocations.
    )
    environment = {**os.environ, "LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": options}
    # It also wraps dlopen, which then no longer finds cuDNN's parts beside their main library.
    environment["LD_LIBRARY_PATH"] = str(distribution("nvidia-cudnn-cu13").locate_file("nvidia/cudnn/lib"))
    command = [sys.executable, "-m", "tests.engine.support.sanitized", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "what", [sampled(what, quick=what == "kinds") for what in ("kinds", "kernels", *TEMPLATES)]
)
def test_the_sources_stay_within_their_buffers(what):
    done = sanitized(what)
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_sanitizer_sees_a_planted_overrun():
    assert "heap-buffer-overflow" in sanitized("overrun").stderr
