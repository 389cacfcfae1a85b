"""Treats uploads and the members of archives alike. No name that they carry ever becomes a path."""

import gzip
import io
import lzma
import re
import shutil
import tarfile
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, cast

from app.data.readers.tars import TarFile, is_tar
from app.data.spelling import clean
from app.data.uploads import Upload
from app.errors import Refusal, listing
from app.limits import ARCHIVE_FILES, UNPACKED

ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")

# RuntimeError is an unknown method of compression.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    OverflowError,
    IndexError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07", re.DOTALL)
_ENCRYPTED = 1
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Entry:
    parts: tuple[str, ...]
    """Lists the file's folders, and then its own name."""
    size: int
    open: Callable[[], IO[bytes]]
    path: Path | None = None
    """Says where the file is on the disk, unless it is in an archive."""
    archive: str | None = None
    """Names the archive that the file came in."""
    is_audio: bool = False
    """Tells whether the file is taken for a sound. The readers of images read sounds alike."""

    @classmethod
    def of_upload(cls, upload: Upload, archive: str | None = None) -> "Entry":
        size = upload.path.stat().st_size
        return cls(parts_of(upload.name), size, lambda: upload.path.open("rb"), upload.path, archive)

    @classmethod
    def of_content(cls, name: str, size: int, content: Callable[[], bytes]) -> "Entry":
        return cls(parts_of(name), size, lambda: io.BytesIO(content()))

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @property
    def folders(self) -> tuple[str, ...]:
        return self.parts[:-1]

    @property
    def stem(self) -> str:
        name = self.parts[-1]
        return name[: -len(".tar.gz")] if name.endswith(".tar.gz") else name.rpartition(".")[0] or name

    @property
    def suffix(self) -> str:
        """Returns the file's suffix in lower case, from before any `.gz`."""
        _, dot, suffix = self.parts[-1].lower().removesuffix(".gz").rpartition(".")
        return dot + suffix if dot else ""

    def read(self, maximum: int = -1) -> bytes:
        with _reading(self.name), self.open() as stream:
            return stream.read(maximum)

    def chunks(self) -> Iterator[bytes]:
        return _chunks(self, zipped=False)

    def lines(self) -> Iterator[bytes]:
        """Yields the lines that are not blank, without their endings. A huge one comes in parts."""
        with _reading(self.name), self.open() as stream:
            yield from filter(None, map(bytes.rstrip, iter(lambda: stream.readline(_CHUNK_BYTES), b"")))


def noun_for(files: Iterable[Entry]) -> str:
    """Returns what a message calls one of some image or sound files, which are all of one kind."""
    return "sound" if any(file.is_audio for file in islice(files, 1)) else "image"


def parts_of(name: str) -> tuple[str, ...]:
    """Returns a path's cleaned parts. Windows writes backslashes, and macOS writes accents apart."""
    parts = (clean(part) for part in name.replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("unnamed",)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Refusal(f"`{name}` cannot be read: it is damaged or cut short ({error}).") from error


class Unpacker(ExitStack):
    """Opens zip, tar and gzip files, within limits that all of one import's files share."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self.scratch = scratch
        self._members = self._bytes = 0
        self._unpacked: dict[Entry, Path] = {}

    def members(self, entry: Entry) -> list[Entry]:
        path = self.on_disk(entry).path
        return self._tar_members(entry, path) if is_tar(entry.read(512)) else self._zip_members(entry, path)

    def _tar_members(self, entry: Entry, path: Path) -> list[Entry]:
        archive = self.enter_context(TarFile(path))
        files: dict[str, tarfile.TarInfo] = {}
        others = []
        with _reading(entry.name):
            for member in archive.members():
                self._members += 1
                self._check_members(entry.name, 0)
                # Tar keeps equal files as hard links to the first. No other link is followed.
                if stored := files.get(member.linkname) if member.islnk() else member.isreg() and member:
                    files[member.name] = stored
                elif not member.isdir():
                    others.append(self._tar_name(member.name, entry))
        if others:
            what = f"{len(others):,} links or special files" if others[1:] else "a link or special file"
            self.warnings.append(f"Left out {what} of `{entry.name}`: {listing(others, 3)}.")
        # Links and sparse files make more than the archive holds, which was counted if it was unpacked.
        counted_before = path.stat().st_size if path in self._unpacked.values() else 0
        self._spend(entry.name, max(0, sum(member.size for member in files.values()) - counted_before))
        return [
            Entry(
                parts_of(self._tar_name(name, entry)),
                each.size,
                partial(archive.open, each),
                None,
                entry.name,
            )
            for name, each in files.items()
        ]

    def _tar_name(self, name: str, archive: Entry) -> str:
        written = name.encode(errors="surrogateescape")
        try:
            return written.decode()
        except UnicodeDecodeError:
            note = f"Names in `{archive.name}` that are not UTF-8 were read as Latin-1."
            if note not in self.warnings:
                self.warnings.append(note)
            return written.decode("latin-1")

    def _zip_members(self, entry: Entry, path: Path) -> list[Entry]:
        self._check_members(entry.name, _declared_members(path))
        archive = self.enter_context(self._open_zip(entry.name, path))
        files = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
        self._members += len(files)
        self._check_members(entry.name, 0)
        # A member is never read past the size that it declares, so these sizes can be trusted.
        self._spend(entry.name, sum(member.file_size for member in files))
        if any(member.flag_bits & _ENCRYPTED for member in files):
            raise Refusal(f"`{entry.name}` is locked with a password. Zip the files again without one.")
        return [
            Entry(
                parts_of(member.filename), member.file_size, partial(archive.open, member), None, entry.name
            )
            for member in files
        ]

    def _open_zip(self, name: str, path: Path) -> zipfile.ZipFile:
        with _reading(name):
            try:
                # macOS and Linux write UTF-8 without setting the flag that says so.
                return zipfile.ZipFile(path, metadata_encoding="utf-8")
            except UnicodeDecodeError:
                self.warnings.append(
                    f"The names in `{name}` are not UTF-8, so they were read in the zip format's old "
                    "code page (437). If they look wrong, zip the files again with a tool that writes UTF-8."
                )
                return zipfile.ZipFile(path)

    def on_disk(self, entry: Entry) -> Upload:
        """Returns an entry as a file of its own, with any gzip undone."""
        zipped = entry.read(2) == b"\x1f\x8b"
        if entry.path and not zipped:
            return Upload(entry.name, entry.path)
        if entry in self._unpacked:
            return Upload(entry.name, self._unpacked[entry])
        path = self._unpacked[entry] = self.scratch / uuid.uuid4().hex
        with path.open("wb") as file:
            for chunk in _chunks(entry, zipped):
                self._spend(entry.name, len(chunk) if zipped else 0)
                file.write(chunk)
        return Upload(entry.name, path)

    def _check_members(self, name: str, more: int) -> None:
        if self._members + more > ARCHIVE_FILES.maximum:
            raise Refusal(ARCHIVE_FILES.passed(f"`{name}` takes the upload"))

    def _spend(self, name: str, size: int) -> None:
        self._bytes += size
        if self._bytes > UNPACKED.maximum:
            raise Refusal(UNPACKED.passed(f"Unpacked, `{name}` takes the upload"))
        if size > shutil.disk_usage(self.scratch).free:
            raise Refusal(f"`{name}` unpacks to more than the server's disk has room for.")


def _chunks(entry: Entry, zipped: bool) -> Iterator[bytes]:
    with _reading(entry.name), entry.open() as stream:
        source = cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if zipped else stream
        yield from iter(partial(source.read, _CHUNK_BYTES), b"")


def _declared_members(path: Path) -> int:
    """Returns the members that a Zip64 file declares. Opening it would read their whole list first."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - (1 << 17)))
        counts = _ZIP64_END.findall(file.read())
    return int.from_bytes(counts[-1], "little") if counts else 0
