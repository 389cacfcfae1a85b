import hashlib
import io
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.cluster.dataset_cache import CachedDataset, ChecksumError
from app.cluster.messages import DatasetOffer


def copy_of(root, data, maximum=1 << 30):
    offer = DatasetOffer(hashlib.sha256(data).hexdigest(), {"a": 1, "b": len(data) - 1}, maximum)
    return closing(CachedDataset(root, offer))


def fetch(root, data, maximum=1 << 30):
    """Whether it had to travel."""
    with copy_of(root, data, maximum) as copy:
        if travels := copy.is_missing():
            copy.fill(io.BytesIO(data).read)
        assert b"".join((copy.folder / name).read_bytes() for name in "ab") == data
        return travels


def kept(root):
    return sorted(file.read_bytes() for file in root.glob("*/a"))


def test_of_many_actors_at_once_one_receives(tmp_path):
    data = os.urandom(3 << 20)
    with ThreadPoolExecutor(8) as actors:
        assert sum(actors.map(fetch, [tmp_path] * 8, [data] * 8)) == 1


def test_what_arrives_damaged_is_not_kept_and_a_copy_cut_short_travels_again(tmp_path):
    with copy_of(tmp_path, b"sound") as copy:
        assert copy.is_missing()
        with pytest.raises(ChecksumError):
            copy.fill(io.BytesIO(b"sOund").read)
    assert kept(tmp_path) == []
    assert (fetch(tmp_path, b"sound"), fetch(tmp_path, b"sound")) == (True, False)
    (copy.folder / "b").write_bytes(b"ou")
    assert fetch(tmp_path, b"sound")


def test_those_unused_for_longest_make_room_but_never_one_in_use(tmp_path):
    for age, data in enumerate((b"1" * 10, b"2" * 10, b"3" * 10)):
        fetch(tmp_path, data)
        os.utime(tmp_path / hashlib.sha256(data).hexdigest(), (age, age))
    fetch(tmp_path, b"1" * 10)
    fetch(tmp_path, b"4" * 10, maximum=30)
    assert kept(tmp_path) == [b"1", b"3", b"4"]
    with copy_of(tmp_path, b"3" * 10):
        fetch(tmp_path, b"5" * 100, maximum=30)
    assert kept(tmp_path) == [b"3", b"5"]


def test_what_a_killed_actor_left_half_written_is_removed(tmp_path):
    (half := tmp_path / f"{'0' * 64}.partial").mkdir()
    (half / "a").write_bytes(b"0")
    fetch(tmp_path, b"next")
    assert kept(tmp_path) == [b"n"]
