import tempfile
from pathlib import Path

import pytest

from app.data.readers import read_contents, read_files
from app.data.readers.contents import classify_uploads
from app.data.readers.entries import Unpacker
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload, no_progress


@pytest.fixture
def read(tmp_path):
    """Read files, each a path, a name and bytes, or just a CSV's text or bytes. Keywords are options."""

    def read(*files, keep_order=False, **options):
        scratch, uploads = Path(tempfile.mkdtemp(dir=tmp_path)), []
        for index, file in enumerate(files):
            if isinstance(file, Path):
                uploads.append(Upload(file.name, file))
                continue
            name, content = file if isinstance(file, tuple) else ("table.csv", file)
            path = scratch / str(index)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            uploads.append(Upload(name, path))
        if not keep_order:
            return read_files(uploads, ImportOptions(**options), scratch)
        with Unpacker(scratch) as unpacker:
            contents = classify_uploads(uploads, unpacker)
            return read_contents(contents, ImportOptions(**options), unpacker, no_progress, keep_order=True)

    return read
