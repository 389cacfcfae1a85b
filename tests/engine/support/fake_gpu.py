"""The real `cuda` backend, over stand-ins for the GPU and its libraries."""

from dataclasses import replace
from functools import cached_property

from engine.backends.cuda.backend import CudaBackend
from tests.engine.support.cuda_host import require_compilers
from tests.engine.support.fake_nccl import Nccl


class FakeToolkit:
    def __init__(self, products=None, cudnn=None, **settings):
        require_compilers()
        from tests.engine.support.fake_cupy import DriverLibrary, Gpu

        self.gpu, self._products, self._cudnn = Gpu(**settings), products or {}, cudnn or {}
        self.cupy, self.driver, self.nccl = self.gpu.module(), DriverLibrary(self.gpu), Nccl(self.gpu)

    @cached_property
    def cublaslt(self):
        from tests.engine.support.fake_cublaslt import CublasLt

        return CublasLt(self.gpu, **self._products)

    @cached_property
    def cudnn(self):
        from tests.engine.support.fake_cudnn import Frontend

        return Frontend(self.gpu, **self._cudnn)


def fake_backend(precision="fp32", *, min_work=None, threads_wanted=None, kind=CudaBackend, **settings):
    """A small `threads_wanted` has small kernels written as large ones are. `number` is the device's."""
    toolkit = FakeToolkit(**settings)
    backend = kind(toolkit.gpu.number, precision, toolkit)
    backend.toolkit, backend.gpu = toolkit, toolkit.gpu
    backend.threads_wanted = threads_wanted or backend.threads_wanted
    if min_work is not None:
        libraries = replace(backend.target.libraries, min_work=min_work)
        backend.target = replace(backend.target, libraries=libraries)
    return backend
