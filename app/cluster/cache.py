"""A node's copies of datasets, each in a folder named by its hash. File locks let actors share them."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from shutil import rmtree

from app.cluster.messages import Offer

PIECE_BYTES = 1 << 20


class DamagedError(Exception):
    pass


def digest_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


class Copy:
    """One dataset in the cache. It is not evicted until this is closed, or the process ends."""

    def __init__(self, root: Path, offer: Offer) -> None:
        self._root, self._offer = root, offer
        self.folder = root / offer.digest
        (root / "locks").mkdir(0o700, parents=True, exist_ok=True)
        self._using = _Lock(root, f"{offer.digest}.using", fcntl.LOCK_SH)
        self._filling: _Lock | None = None

    def is_lacking(self) -> bool:
        """Waits for any actor that is receiving it. After a yes, others wait for this one's `fill`."""
        self._filling = _Lock(self._root, f"{self._offer.digest}.filling", fcntl.LOCK_EX)
        with suppress(OSError):
            if {file.name: file.stat().st_size for file in self.folder.iterdir()} == self._offer.sizes:
                os.utime(self.folder)
                self._filling.close()
                return False
        rmtree(self.folder, ignore_errors=True)
        self._make_room()
        return True

    def fill(self, read: Callable[[int], bytes]) -> None:
        """The folder appears whole and verified, or not at all."""
        assert self._filling is not None
        partial = self.folder.with_suffix(".partial")
        rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(0o700)
            if digest_of(self._written(partial, read)) != self._offer.digest:
                raise DamagedError("what arrived does not have the dataset's hash")
            partial.rename(self.folder)
        finally:
            rmtree(partial, ignore_errors=True)
            self._filling.close()

    def close(self) -> None:
        self._using.close()
        if self._filling:
            self._filling.close()

    def _written(self, folder: Path, read: Callable[[int], bytes]) -> Iterator[bytes]:
        for name, size in self._offer.sizes.items():
            with (folder / name).open("wb") as file:
                for left in range(size, 0, -PIECE_BYTES):
                    file.write(piece := read(min(left, PIECE_BYTES)))
                    yield piece
                file.flush()
                os.fsync(file.fileno())

    def _make_room(self) -> None:
        """Evict those used longest ago, and what killed actors left half written."""
        with closing(_Lock(self._root, "evicting", fcntl.LOCK_EX)):
            found = dict(_measured(self._root.glob("[0-9a-f]" * 64 + "*")))
            total = sum(self._offer.sizes.values()) + sum(size for _, size in found.values())
            for folder in sorted(found, key=found.__getitem__):
                if folder.suffix or total > self._offer.most_cached_bytes:
                    unused = f"{folder.stem}.using", fcntl.LOCK_EX | fcntl.LOCK_NB
                    with suppress(BlockingIOError), closing(_Lock(self._root, *unused)):
                        rmtree(folder, ignore_errors=True)
                        total -= found[folder][1]


def _measured(folders: Iterable[Path]) -> Iterator[tuple[Path, tuple[float, int]]]:
    """Each with when it was last used, and its size."""
    for folder in folders:
        with suppress(FileNotFoundError):  # Another actor has just finished it.
            yield folder, (folder.stat().st_mtime, sum(file.stat().st_size for file in folder.iterdir()))


class _Lock:
    def __init__(self, root: Path, name: str, how: int) -> None:
        self._file = (root / "locks" / name).open("ab")
        try:
            fcntl.flock(self._file, how)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()
