"""Downloaded samples. Every address here is a loopback server of the test's own."""

import gzip
import hashlib
import io
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from app.data import downloads
from app.data.samples import SampleSource, find_sample
from app.errors import Refusal
from tests.support.data import FASHION_MNIST
from tests.support.mirror import Mirror


@pytest.fixture
def mirror(monkeypatch):
    with Mirror() as mirror:
        for name, value in mirror.env.items():
            monkeypatch.setenv(name, value)
        yield mirror


@pytest.fixture
def fetch(mirror, tmp_path):
    def fetch(sample, progress=lambda _: None):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        return SampleSource(sample, tmp_path / "downloads").read(scratch, scratch, progress)

    return fetch


def test_fashion_mnist_passes_its_real_checksums_and_has_class_names(mirror, fetch):
    if not FASHION_MNIST.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    mirror.files = {f"/fashion-mnist/{path.name}": path.read_bytes() for path in FASHION_MNIST.iterdir()}
    shares = []
    dataset = fetch(find_sample("fashion-mnist"), shares.append)
    assert (dataset.splits, dataset["image"].shape) == ({"train": 60_000, "test": 10_000}, (1, 28, 28))
    assert dataset["label"].texts(range(4)) == ["Ankle boot", "T-shirt/top", "T-shirt/top", "Dress"]
    assert len(shares) > 100
    assert np.diff(shares).min() > -1e-9


PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), np.uint8)


def small_cifar():
    """The sample with a stand-in's checksum, and that stand-in: one record in each batch."""
    batches = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    members = {name: bytes([row % 2]) + PIXELS[row].tobytes() for row, name in enumerate(batches)}
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in reversed((members | {"batches.meta.txt": b"airplane\nautomobile\n\n"}).items()):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    content, sample = gzip.compress(file.getvalue()), find_sample("cifar-10")
    download = replace(sample.downloads[0], sha256=hashlib.sha256(content).hexdigest())
    return replace(sample, downloads=(download,)), content


def test_cifar_s_records_become_images_and_named_classes(mirror, fetch):
    sample, mirror.files["/cifar-10/cifar-10-binary.tar.gz"] = small_cifar()
    dataset = fetch(sample)
    assert dataset.splits == {"train": 5, "test": 1}
    np.testing.assert_array_equal(dataset["image"].values, PIXELS)
    assert dataset["label"].texts(range(6)) == ["airplane", "automobile"] * 3
    with pytest.raises(Refusal, match=r"`cifar-10-binary\.tar\.gz` does not match its checksum"):
        fetch(find_sample("cifar-10"))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_download_is_tried_again_and_goes_on_where_it_broke_off(
    mirror, tmp_path, monkeypatch, takes_ranges
):
    monkeypatch.setattr(downloads, "_RETRY_SECONDS", (0, 0, 0))
    mirror.files["/noise/all.bin"] = content = np.random.default_rng(0).bytes(1 << 20)
    mirror.faults, mirror.takes_ranges = [503, "cut", "cut", 502], takes_ranges
    file = downloads.Download("all.bin", len(content), hashlib.sha256(content).hexdigest())
    (upload,) = downloads.fetch([file], tmp_path / "noise", tmp_path, lambda _: None)
    assert upload.path.read_bytes() == content
    last = f"bytes={(3 if takes_ranges else 2) << 18}-"
    assert mirror.ranges == [None, None, f"bytes={1 << 19}-", last, last]
    mirror.faults = [503] * 5
    with pytest.raises(Refusal, match="the answer was 503"):
        downloads.fetch([file], tmp_path / "noise", tmp_path / "again", lambda _: None)
    assert mirror.faults == [503]


def test_a_failed_download_says_what_to_bring_and_a_brought_file_is_checked_and_used(fetch, tmp_path):
    sample, content = small_cifar()
    brought = tmp_path / "downloads" / "cifar-10" / "cifar-10-binary.tar.gz"
    with pytest.raises(Refusal, match="the answer was 404") as refusal:
        fetch(sample)
    assert sample.downloads[0].url in str(refusal.value)
    assert str(brought.parent) in str(refusal.value)
    brought.parent.mkdir(parents=True)
    brought.write_bytes(content[:-1])
    with pytest.raises(Refusal, match=r"does not match its checksum.*Replace or remove it"):
        fetch(sample)
    brought.write_bytes(content)
    assert len(fetch(sample)) == 6
    assert brought.read_bytes() == content
