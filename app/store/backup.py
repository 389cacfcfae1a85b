"""Backs a data folder up to one zip file, even while its server runs, and restores it."""

import json
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from app import __version__
from app.common.disk import disk_full_behind, sync
from app.errors import Conflict, DiskFull, Refusal, listing
from app.store.folder import DATABASE, DATASETS, EVALUATIONS, lock_folder
from app.store.migrate import check_openable, check_version, copy_database
from app.store.tables import now
from engine.limits import show_size

FORMAT = 1

_MANIFEST = "layersmith-backup.json"
_MAX_MANIFEST_BYTES = 1 << 16
_NAME = r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9]+)*"
_MEMBER = re.compile(rf"{re.escape(DATABASE)}|(?:{DATASETS}|{EVALUATIONS})(?:/{_NAME}){{2,}}")
# Plain SQL, as the database may be of an earlier release. A row comes after its files, and goes before.
_FOLDERS = f"""
    SELECT '{DATASETS}/' || folder FROM datasets WHERE status = 'ready'
    UNION SELECT '{EVALUATIONS}/evaluation-' || id FROM evaluations WHERE status = 'succeeded'
"""
_COUNTED = ("models", "datasets", "sweeps", "jobs", "checkpoints", "evaluations")
# RuntimeError is an encrypted member, or one packed in a way that Python does not know.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, sqlite3.DatabaseError)


@dataclass(frozen=True)
class BackupContents:
    counts: dict[str, int]
    missing: list[str]
    """The missing folders are those that the database names, and that were not there."""

    def describe(self, what_happened: str) -> str:
        counts = (f"{n:,} {kind.removesuffix('s') if n == 1 else kind}" for kind, n in self.counts.items())
        warning = f"\nWarning: the files of {listing(self.missing)} were missing." if self.missing else ""
        return f"{what_happened}: {', '.join(counts)}.{warning}"


def back_up(folder: Path, file: Path) -> BackupContents:
    database = folder / DATABASE
    if not database.is_file():
        raise Refusal(f"There is no Layersmith data in {folder}. Give its place with --data-dir.")
    if file.exists():
        raise Conflict(f"{file} already exists, and a backup never overwrites. Give another name.")
    if not file.parent.is_dir():
        raise Refusal(f"There is no folder {file.parent} to write the backup in.")
    check_openable(database)
    try:
        with _staging(file.parent) as staging:
            with zipfile.ZipFile(staging / "backup", "w", strict_timestamps=False) as archive:
                manifest = {"format": FORMAT, "version": __version__, "created_at": now()}
                archive.writestr(_MANIFEST, json.dumps(manifest))
                contents = _pack(folder, archive, staging / DATABASE)
            sync(staging / "backup")
            (staging / "backup").chmod(0o600)  # As private as the data folder.
            (staging / "backup").rename(file)
    except sqlite3.DatabaseError as error:
        raise Refusal(f"Cannot read the database {database}: {error}.") from error
    return contents


def restore(file: Path, folder: Path) -> BackupContents:
    with lock_folder(folder):
        _check_unused(folder)
        try:
            with _staging(folder) as staging, zipfile.ZipFile(file) as archive:
                _check_manifest(archive, file)
                _unpack(archive, file, staging)
                contents = _check_restored(staging, file)
                for name in (DATASETS, EVALUATIONS, DATABASE):  # The database last: it makes the rest count.
                    if (staging / name).exists():
                        (staging / name).replace(folder / name)
        except _DAMAGE as error:
            raise Refusal(f"{file} is not a backup, or is damaged or cut short ({error}).") from error
    return contents


def _pack(folder: Path, archive: zipfile.ZipFile, copy: Path) -> BackupContents:
    """Copies the folders, and then the database at a moment when it names none that is not copied.

    They never change, so one that is still named then was whole while it was read.
    """
    copied: set[str] = set()
    with closing(sqlite3.connect(folder / DATABASE, isolation_level=None)) as source:
        while True:
            source.execute("BEGIN")
            named = _named_folders(source)
            if named <= copied:
                break
            source.execute("ROLLBACK")
            for name in sorted(named - copied):
                _pack_folder(folder, name, archive)
            copied |= named
        copy_database(source, copy)
        packed = {"/".join(name.split("/")[:2]) for name in archive.namelist()}
        contents = BackupContents(_counts(source), sorted(named - packed))
    archive.write(copy, DATABASE)
    return contents


def _pack_folder(folder: Path, name: str, archive: zipfile.ZipFile) -> None:
    with suppress(FileNotFoundError):  # It is being deleted.
        for path in sorted(filter(Path.is_file, (folder / name).rglob("*"))):
            archive.write(path, path.relative_to(folder).as_posix())


def _check_unused(folder: Path) -> None:
    for name in (DATABASE, f"{DATABASE}-wal", DATASETS, EVALUATIONS):
        path = folder / name
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise Conflict(
                f"{folder} already holds `{name}`, and a restore never overwrites. "
                "Give another --data-dir, or move this one away."
            )


def _check_manifest(archive: zipfile.ZipFile, file: Path) -> None:
    if not {_MANIFEST, DATABASE} <= set(archive.namelist()):
        raise Refusal(f"{file} is a zip, but not one that `layersmith backup` wrote.")
    with archive.open(_MANIFEST) as member:
        match json.loads(member.read(_MAX_MANIFEST_BYTES)):
            case {"format": int(found)} if found > FORMAT:
                raise Refusal(f"{file} was written by a newer Layersmith. Upgrade Layersmith to restore it.")
            case {"format": int()}:
                return
    raise ValueError("its manifest names no format")


def _unpack(archive: zipfile.ZipFile, file: Path, staging: Path) -> None:
    """Unpacks each member as a plain file, so that none can be a link for a later one to follow."""
    members = [member for member in archive.infolist() if member.filename != _MANIFEST]
    for member in members:
        if not _MEMBER.fullmatch(member.filename):
            raise Refusal(f"{file} holds {member.filename!r}, which has no place in a data folder.")
    # A member is never read past the size that it declares.
    needed, free = sum(member.file_size for member in members), shutil.disk_usage(staging).free
    if needed > free:
        raise DiskFull(f"{file} unpacks to {show_size(needed)}, and the disk has {show_size(free)} free.")
    for member in members:
        path = staging / member.filename
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, path.open("xb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
        except (FileExistsError, NotADirectoryError):
            raise ValueError(f"two members claim the place of {member.filename!r}") from None
        sync(path)


def _check_restored(staging: Path, file: Path) -> BackupContents:
    with closing(sqlite3.connect(f"{(staging / DATABASE).as_uri()}?immutable=1", uri=True)) as database:
        check_version(database, file)
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise ValueError(verdict)
        # The server reads and deletes by these names.
        for (name,) in database.execute("SELECT folder FROM datasets"):
            if not re.fullmatch(_NAME, str(name)):
                raise Refusal(f"{file} keeps a dataset at {name!r}, which has no place in a data folder.")
        missing = [name for name in _named_folders(database) if not (staging / name).is_dir()]
        return BackupContents(_counts(database), sorted(missing))


def _named_folders(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute(_FOLDERS)}


def _counts(database: sqlite3.Connection) -> dict[str, int]:
    """Returns each table's number of rows, leaving out the tables that an earlier schema lacks."""
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    return {
        table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        for table in _COUNTED
        if table in present
    }


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Yields a temporary folder to write in, so that nothing gets its real name until it is whole."""
    try:
        with tempfile.TemporaryDirectory(prefix=".layersmith-partial-", dir=folder.absolute()) as name:
            yield Path(name)
    except (OSError, sqlite3.OperationalError) as error:
        if disk_full_behind(error):
            raise DiskFull(f"The disk is full at {folder}, so nothing was written.") from error
        raise
