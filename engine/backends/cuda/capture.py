"""Sets the edges of a graph while it is captured. CuPy has no call for that, so this asks the driver."""

from collections.abc import Sequence
from ctypes import POINTER, byref, c_int, c_size_t, c_void_p
from typing import Any

from engine.backends.cuda.toolkit import LibraryError

CU_STREAM_SET_CAPTURE_DEPENDENCIES = 1


class Capture:
    def __init__(self, library: Any, stream: int) -> None:
        self._library, self._stream = library, c_void_p(stream)

    def tail(self) -> list[int]:
        """Returns the nodes that the stream's next work would wait for."""
        status, nodes, count = c_int(), POINTER(c_void_p)(), c_size_t()
        self._call("cuStreamGetCaptureInfo_v2", byref(status), None, None, byref(nodes), byref(count))
        return [nodes[place] for place in range(count.value)]

    def wait_for(self, nodes: Sequence[int]) -> None:
        """Has the stream's next work wait for these nodes and no others."""
        array, count = (c_void_p * len(nodes))(*nodes), c_size_t(len(nodes))
        self._call("cuStreamUpdateCaptureDependencies", array, count, CU_STREAM_SET_CAPTURE_DEPENDENCIES)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(self._stream, *arguments):
            raise LibraryError(f"{name} gave the status {status}")
