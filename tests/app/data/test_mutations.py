"""However a file is damaged, it is read or refused; the reader never crashes."""

import gzip
import random

import numpy as np
import pytest

from app.data.browsing import rows_to_json
from app.errors import Refusal
from tests.support.data import blobs, idx, npz
from tests.support.pictures import zipped

TABLE = 'Title\n\nname,n,x\n"é, b",1,2.5\nc,NA,"1,000.5"\nc,03,-4e2\n'
FILES = {
    "csv": [TABLE.encode()],
    "utf-16": [TABLE.encode("utf-16")],
    "gzip": [gzip.compress(TABLE.encode(), mtime=0)],
    "npz": [npz(**blobs(3))[1]],
    "pictures": [zipped(["a/1.png", "b/é.png"])[1]],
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
