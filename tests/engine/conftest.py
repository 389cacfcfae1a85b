import pytest

from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from tests.engine.support.cuda_host import HostDriver

BACKENDS = {"numpy": NumpyBackend, "cpu": CpuBackend, "cuda-source": lambda: CudaBackend(HostDriver())}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return BACKENDS[request.param]()
