import pytest

from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from tests.engine.support.fake_gpu import fake_backend

BACKENDS = {"numpy": NumpyBackend, "cpu": CpuBackend, "cuda-source": fake_backend}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return BACKENDS[request.param]()
