"""Lists a tar archive. `tarfile` reads a header of any size into memory, so it is given a budget."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

_MAGIC = slice(257, 265)
_MAX_HEADER_BYTES = 1 << 16
_MAX_SHARED_ATTRIBUTES = 32


def is_tar(start: bytes) -> bool:
    return start[_MAGIC] in (tarfile.POSIX_MAGIC, tarfile.GNU_MAGIC)


class TarFile(io.BufferedReader):
    """Opens an uncompressed archive, whose members are only ever read in place."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._budget: int | None = _MAX_HEADER_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if self._budget is not None:
            if size is None or not 0 <= size <= self._budget:
                raise tarfile.ReadError("a member's header is too large")
            self._budget -= size
        return super().read(size)

    def members(self) -> Iterator[tarfile.TarInfo]:
        """Yields every member, of whatever type. Once it has ended, they can be opened."""
        self._archive = archive = tarfile.TarFile(fileobj=self, encoding="utf-8")
        while member := archive.next():
            if member.size < 0 or archive.offset <= member.offset:
                raise tarfile.ReadError("a member has a negative size")
            if len(archive.pax_headers) > _MAX_SHARED_ATTRIBUTES:
                raise tarfile.ReadError("its members share too many attributes")
            member.pax_headers, self._budget = {}, _MAX_HEADER_BYTES
            yield member
        self._budget = None
        # `tarfile` takes a damaged or missing header for the end, which would lose the rest in silence.
        self.seek(archive.offset)
        if self.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its list of members breaks off")

    def open(self, member: tarfile.TarInfo) -> io.BufferedReader:
        return tarfile.ExFileObject(self._archive, member)
