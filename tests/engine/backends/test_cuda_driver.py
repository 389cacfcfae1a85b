"""A backend keeps to its own GPU, and says so when its kernels do not compile."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from engine import EngineError
from engine.checks import check_kernels
from tests.engine.support.fake_gpu import fake_backend


def on_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def test_a_backend_makes_a_context_on_its_own_gpu_alone():
    backend = fake_backend(number=1)
    check_kernels("map", backend)
    host = np.arange(4, dtype=np.float32)
    memory = on_a_new_thread(backend.place, host)
    np.testing.assert_array_equal(backend.snapshot(memory, host)(), host)
    del memory
    assert backend.gpu.contexts == {1}


def test_memory_that_another_thread_collects_is_freed_on_its_own_gpu():
    backend = fake_backend(number=1)
    held = [[backend.place(np.zeros(4, np.float32))]]
    held[0].append(held[0])
    owner = weakref.ref(held[0][0].owner)
    gc.disable()  # This thread must not be the one that collects it.
    try:
        held.clear()
        on_a_new_thread(gc.collect)
    finally:
        gc.enable()
    assert owner() is None
    assert backend.gpu.contexts == {1}


def test_a_thread_that_works_on_another_gpu_stays_there():
    backend = fake_backend(number=1)
    backend.toolkit.cupy.cuda.Device(2).use()
    backend.place(np.zeros(4, np.float32))
    gc.collect()
    assert backend.gpu.thread.device == 2


def test_a_backend_that_is_gone_leaves_nothing_behind():
    gpu = weakref.ref(fake_backend().gpu)
    gc.collect()
    gc.collect()
    assert gpu() is None


def test_a_compile_failure_gives_nvrtcs_words_and_a_next_step():
    backend = fake_backend()

    def module_for_volta(code, options):
        """As in CuPy, it is asking for a function that compiles."""
        program = backend.toolkit.cupy.cuda.compiler._NVRTCProgram(code, method="cubin")
        return SimpleNamespace(get_function=lambda name: program.compile((*options, "-arch=sm_70")))

    backend.toolkit.cupy.RawModule = module_for_volta
    with pytest.raises(EngineError, match=r"`cuda:0`.*invalid value for --gpu-arch.*layersmith doctor"):
        check_kernels("map", backend)
