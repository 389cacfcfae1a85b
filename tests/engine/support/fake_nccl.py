"""A stand-in for `cupy.cuda.nccl`, for stand-in GPUs that threads drive. The real one needs its library."""

import secrets
import threading
from types import SimpleNamespace

import numpy as np

NCCL_FLOAT32, NCCL_SUM = 7, 0
_WORLDS = {}


class NcclError(RuntimeError):
    pass


class Nccl:
    NcclError, NCCL_FLOAT32, NCCL_SUM = NcclError, NCCL_FLOAT32, NCCL_SUM

    def __init__(self, gpu):
        self._gpu = gpu

    def get_unique_id(self):
        return secrets.token_bytes(128)

    def NcclCommunicator(self, ndev, commId, rank):
        assert self._gpu.current, "the device is not current"
        assert isinstance(commId, bytes)
        terms, barrier = _WORLDS.setdefault(commId, ([None] * ndev, threading.Barrier(ndev, timeout=120)))
        barrier.wait()

        def allReduce(sendbuf, recvbuf, count, datatype, op, stream):
            assert (datatype, op) == (NCCL_FLOAT32, NCCL_SUM)
            sent, received = (self._gpu.array(each, np.float32, [count], [1]) for each in (sendbuf, recvbuf))

            def work():
                terms[rank] = sent.copy()
                barrier.wait()
                received[:] = sum(terms)
                barrier.wait()

            self._gpu.enqueue(stream, work)

        return SimpleNamespace(allReduce=allReduce)
