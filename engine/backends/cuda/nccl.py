"""All-reduces memory across GPUs through NCCL."""

from engine.backends.cuda.driver import Driver, Span
from engine.backends.cuda.toolkit import LibraryError, Toolkit
from engine.backends.link import PeerLostError
from engine.backends.mesh import Mesh
from engine.errors import EngineError
from engine.kernels.dtypes import FLOAT32


class NcclSum:
    """Sums on the engine's own stream, so the host never waits. The mesh only introduces the replicas."""

    def __init__(self, toolkit: Toolkit, driver: Driver, memory: Span, mesh: Mesh) -> None:
        try:
            self._nccl = nccl = toolkit.nccl
        except LibraryError as error:
            advice = "Install Layersmith with the extra `cuda12` or `cuda13`."
            raise EngineError(f"Replicas on GPUs need NCCL, but {error}. {advice}") from error
        self._driver, self._memory = driver, memory
        try:
            name = mesh.broadcast(b"" if mesh.rank else nccl.get_unique_id())
            with driver.current():
                self._communicator = nccl.NcclCommunicator(mesh.size, name, mesh.rank)
        except nccl.NcclError as error:
            advice = "Set NCCL_DEBUG=WARN for the cause."
            raise EngineError(f"NCCL could not join the replicas' GPUs ({error}). {advice}") from error

    def __call__(self) -> None:
        nccl, address, count = self._nccl, self._memory.address, self._memory.nbytes // FLOAT32.itemsize
        try:
            with self._driver.current():
                self._communicator.allReduce(
                    address, address, count, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, self._driver.stream.ptr
                )
        except nccl.NcclError as error:
            raise PeerLostError(f"lost another replica ({error})") from error
