import io
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

from engine.errors import EngineError
from engine.formats import StreamedTensor, open_weights, write_npy, write_npz, write_safetensors

TENSORS = {
    "conv.weight": np.arange(30, dtype=np.float32).reshape(2, 3, 5),
    "odd": np.arange(3, dtype=np.uint8),
    "norm.num_batches_tracked": np.array(7, np.int64),
    "empty": np.zeros((0, 4), np.float32),
    "重み é": np.ones(2, np.float16),
}


def streamed():
    return [
        StreamedTensor(name, array.shape, array.dtype.name, [array.tobytes()[:5], array.tobytes()[5:]])
        for name, array in TENSORS.items()
    ]


def assert_are_the_tensors(found):
    assert set(found) == set(TENSORS)
    for name, array in TENSORS.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights"


def test_the_library_reads_our_safetensors(path):
    path.write_bytes(b"".join(write_safetensors(streamed(), {"note": "é"})))
    assert_are_the_tensors({name: value.numpy() for name, value in safetensors.torch.load_file(path).items()})
    assert open_weights(path).metadata == {"note": "é"}


def test_numpy_reads_our_npz_and_npy():
    with np.load(io.BytesIO(b"".join(write_npz(streamed())))) as archive:
        assert_are_the_tensors(archive)
    assert_are_the_tensors({each.name: np.load(io.BytesIO(b"".join(write_npy(each)))) for each in streamed()})


@pytest.mark.parametrize("write", [write_npz, lambda tensors: write_safetensors(tensors, {})])
def test_writing_holds_one_chunk_at_a_time(write):
    chunks = (bytes(1000) for _ in range(100))
    assert max(map(len, write([StreamedTensor("big", (100_000,), "uint8", chunks)]))) < 2000


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
def test_we_read_what_the_libraries_write(path, save):
    with path.open("wb") as file:
        save(file, **TENSORS) if save else file.write(safetensors.numpy.save(TENSORS))
    weights = open_weights(path)
    assert weights.shapes == {name: array.shape for name, array in TENSORS.items()}
    assert_are_the_tensors({name: weights.read(name) for name in weights.shapes})


def test_a_header_length_that_looks_like_a_pickle_is_read(path):
    headers = (b"".join(write_safetensors([], {"pad": "x" * length})) for length in range(1200))
    path.write_bytes(next(header for header in headers if header.startswith(b"\x80\x04")))
    assert open_weights(path).shapes == {}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_is_refused_with_lines_that_convert_it(tmp_path, zipped):
    states = torch.nn.Linear(3, 2).state_dict()
    torch.save(states, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(EngineError, match="pickle") as refusal:
        open_weights(tmp_path / "model.pt")
    lines = "\n".join(str(refusal.value).splitlines()[-2:])
    subprocess.run([sys.executable, "-c", lines], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(open_weights(tmp_path / "model.safetensors").read("bias"), states["bias"])


def test_pickled_arrays_are_refused(path):
    with path.open("wb") as file:
        np.savez(file, weight=np.array([{}], object))
    with pytest.raises(EngineError, match="`weight` holds pickled"):
        open_weights(path)
    path.write_bytes(pickle.dumps(TENSORS))
    with pytest.raises(EngineError, match="pickle"):
        open_weights(path)


def test_bfloat16_is_read_as_the_float32_that_it_stands_for(path):
    values = {
        "weight": torch.linspace(-3e30, 7, 6).reshape(2, 3),
        "one": torch.tensor(0.1),
        "no": torch.ones(0),
    }
    halves = {name: tensor.bfloat16() for name, tensor in values.items()}
    safetensors.torch.save_file({"count": torch.tensor(3), **halves}, path)
    for name, tensor in halves.items():
        np.testing.assert_array_equal(open_weights(path).read(name), tensor.float().numpy(), strict=True)


def test_an_eight_bit_float_is_refused_by_name(path):
    safetensors.torch.save_file({"weight": torch.ones(2).to(torch.float8_e4m3fn)}, path)
    with pytest.raises(EngineError, match="`weight` is stored as F8_E4M3"):
        open_weights(path).read("weight")


def test_a_shape_larger_than_its_data_is_refused_before_allocating(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("w.npy", b"".join(write_npy(StreamedTensor("w", (10**12,), "float32", [b"1234"]))))
    with pytest.raises(EngineError, match="fewer values"):
        open_weights(path)


@pytest.mark.parametrize("write", [write_npz, lambda tensors: write_safetensors(tensors, {})])
def test_any_cut_or_changed_file_is_read_or_refused(path, write):
    whole = b"".join(write(streamed()))
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(EngineError):
            open_weights(path)
    refused = 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            weights = open_weights(path)
            for name in weights.shapes:
                weights.read(name)
        except EngineError:
            refused += 1
    assert refused > len(whole) / 3
