import ctypes
import os
from dataclasses import replace

import pytest

from engine.backends import cache
from engine.backends.cpu import compiler, jit
from engine.backends.cpu.processor import host, older_kinds
from engine.errors import EngineError

SOURCE = "define i64 @kernel() { ret i64 42 }"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(tmp_path))
    return tmp_path / "kernels"


def answer():
    (code,) = jit.load_functions([SOURCE], host())
    return ctypes.CFUNCTYPE(ctypes.c_int64)(code.address)()


def test_a_kernel_is_compiled_once(folder, monkeypatch):
    assert answer() == 42
    monkeypatch.setattr(compiler, "object_code", lambda *_: pytest.fail("compiled again"))
    assert answer() == 42


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"\xff" + b[100:]])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    answer()
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert answer() == 42
    assert entry.read_bytes() == whole


def test_the_key_holds_the_features_and_the_version_of_llvm(monkeypatch):
    names = {jit.name_of(SOURCE, host()), jit.name_of(SOURCE, replace(host(), features=""))}
    monkeypatch.setattr(jit.llvm, "llvm_version_info", (1, 0, 0))
    assert len(names | {jit.name_of(SOURCE, host())}) == 3


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("in the way")
    assert answer() == 42


@pytest.mark.parametrize("limits", [(16, 10**6), (10**6, 16 * 100)], ids=["entries", "bytes"])
def test_the_entries_used_longest_ago_make_room(folder, limits):
    kept, contents = cache.DiskCache("kernels", *limits), bytes(100 - cache.DIGEST_BYTES)
    for number in range(100):
        kept.write(str(number), contents)
        os.utime(folder / str(number), (number, number))
        assert kept.read("0") == contents
        assert len(list(folder.iterdir())) <= 20
    assert kept.read("98") == contents
    assert kept.read("1") is None


def test_the_environment_holds_the_code_to_an_older_processor(monkeypatch):
    for name, kind in older_kinds(host()).items():
        monkeypatch.setenv("LAYERSMITH_CPU_FEATURES", name)
        assert host.__wrapped__() == kind
    monkeypatch.setenv("LAYERSMITH_CPU_FEATURES", "mmx")
    with pytest.raises(EngineError, match="mmx"):
        host.__wrapped__()
