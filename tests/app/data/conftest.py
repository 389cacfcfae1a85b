import pytest

from app.data.files import Upload, read_files


@pytest.fixture
def read(tmp_path):
    """Read files, each a name and bytes, or just a CSV's text or bytes."""

    def read(*files):
        uploads = []
        for index, file in enumerate(files):
            name, content = file if isinstance(file, tuple) else ("table.csv", file)
            path = tmp_path / str(index)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            uploads.append(Upload(name, path))
        return read_files(uploads)

    return read
