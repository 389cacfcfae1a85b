"""However a file is damaged, it is read or refused; the reader never crashes."""

import gzip
import io
import random
import zipfile

import numpy as np
import pytest

from app.data.browsing import rows_to_json
from app.errors import Refusal
from tests.support.data import blobs, idx, npz
from tests.support.images import noise, saved, square_mask, zipped
from tests.support.mutations import mutated_bytes

TABLE = 'Title\n\nname,n,x\n"é, b",1,2.5\nc,NA,"1,000.5"\nc,03,-4e2\n'
FILES = {
    "csv": [TABLE.encode()],
    "utf-16": [TABLE.encode("utf-16")],
    "gzip": [gzip.compress(TABLE.encode(), mtime=0)],
    "npz": [npz(**blobs(3))[1]],
    "images": [zipped(["a/1.png", "b/é.png"])[1]],
    "idx": [idx(np.ones((2, 2, 2), np.uint8)), idx(np.ones(2, np.uint8))],
}


@pytest.mark.parametrize("kind", FILES)
def test_a_mutated_file_is_read_or_refused(read, kind):
    chance, refused = random.Random(0), 0
    first, *others = FILES[kind]
    for _ in range(300):
        content = bytearray(first)
        for _ in range(chance.randint(1, 3)):
            place, alphabet = chance.randrange(len(content)), chance.choice([b',;"\n .0-e\0', range(256)])
            content[place : place + chance.randint(0, 2)] = chance.choices(alphabet, k=chance.randint(0, 2))
        try:
            dataset = read(*(("file", bytes(each)) for each in (content, *others)))
            rows_to_json(dataset, range(len(dataset)))
        except Refusal:
            refused += 1
    assert 0 < refused < 300


def mutated_zip(method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in {"a/1.png": saved(noise(1)), "b/é.png": saved(noise(2))}.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return lambda chance: [("a.zip", mutated_bytes(file.getvalue(), chance))]


def mutated_member(name, content, others):
    """The zip is sound, or its checksum would keep the damage from the member's reader."""
    return lambda chance: [zipped({name: mutated_bytes(content, chance), **others})]


def mutated_idx(chance):
    files = [idx(np.ones((2, 2, 2), chance.choice(["uint8", "float32"]))), idx(np.ones(2, np.int32))]
    files[which] = mutated_bytes(files[which := chance.randrange(2)], chance)
    return [("file", each) for each in files]


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


FORMS = ("PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP", "ICO", "PPM")
DAMAGE = {
    "idx": mutated_idx,
    "npy": mutated_member("x.npy", npy(np.ones((2, 3), "f4")), {"y.npy": npy(np.arange(2))}),
    "mask": mutated_member("masks/1.png", saved(square_mask()), {"images/1.png": saved(noise(1))}),
    **{
        name: mutated_zip(getattr(zipfile, f"ZIP_{name}")) for name in ("STORED", "DEFLATED", "BZIP2", "LZMA")
    },
    **{form: mutated_member("a/1.png", saved(noise(1, 16, 16), form), {}) for form in FORMS},
}


@pytest.mark.parametrize("count", [25, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_file_with_mutated_sizes_and_counts_is_read_or_refused(read, monkeypatch, kind, count):
    monkeypatch.setenv("LAYERSMITH_MAX_PIXELS", "1000000")  # A header may be believed, which takes time.
    chance, refused = random.Random(count), 0
    for _ in range(count):
        try:
            dataset = read(*DAMAGE[kind](chance))
            rows_to_json(dataset, range(len(dataset)))
        except Refusal:
            refused += 1
    assert refused
