import io
from functools import partial

import numpy as np
import pytest

from app.background.piping import read_exactly, read_streaming, read_whole, write_message
from engine.formats import StreamedTensor

ARRAYS = {
    "large": np.random.default_rng(0).random((700, 500)).T,
    "scalar": np.array(3),
    "none": np.zeros((0, 2), np.float32),
}


def sent():
    pipe = io.BytesIO()
    write_message(pipe, {name: StreamedTensor.of(name, array) for name, array in ARRAYS.items()})
    write_message(pipe, "next")
    return pipe.getvalue()


def test_streamed_tensors_arrive_as_arrays_or_in_chunks():
    pipe = io.BufferedReader(io.BytesIO(sent() + sent()))
    for name, array in read_whole(pipe).items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
    assert read_whole(pipe) == "next"
    for name, tensor in read_streaming(pipe, partial(read_exactly, pipe)).items():
        assert (tensor.shape, b"".join(tensor.chunks)) == (ARRAYS[name].shape, ARRAYS[name].tobytes())
    assert read_whole(pipe) == "next"


def test_half_a_tensor_is_never_taken_for_a_whole_one():
    with pytest.raises(EOFError):
        read_whole(io.BytesIO(sent()[:-100]))
    pipe = io.BytesIO(sent()[:-100])
    with pytest.raises(EOFError):
        list(read_streaming(pipe, partial(read_exactly, pipe))["large"].chunks)
