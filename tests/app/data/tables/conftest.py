from itertools import count

import pytest

from app.data.tables import TableOptions, read_tables
from app.data.uploads import Upload


@pytest.fixture
def upload(tmp_path):
    """Text or bytes as a file, in a folder whose name DuckDB would take for a pattern and a column."""
    folder, numbers = tmp_path / "k=5" / "d[1]", count()
    folder.mkdir(parents=True)

    def upload(content, name="table"):
        path = folder / str(next(numbers))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Upload(name, path)

    return upload


@pytest.fixture
def read(upload, tmp_path):
    """Read one file, or a dict of them by split."""

    def read(content, **options):
        contents = content if isinstance(content, dict) else {None: content}
        files = {split: upload(each, split or "table") for split, each in contents.items()}
        return read_tables(files, TableOptions(**options), tmp_path)

    return read
