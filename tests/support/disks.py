"""A small disk for a test to fill. The machine's own is never filled."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

DISK_BYTES = 160 << 20
MOUNTED = "LAYERSMITH_TEST_MOUNT"
"""The variable that names a real file system of that size, if there is one."""


def bytes_in(folder):
    """Of all its files, less any that go while they are counted."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


class SimulatedDisk:
    """Processes that get `env` are refused by the C library as on a full disk. It needs no privilege."""

    def __init__(self, place):
        self.folder, library = place.resolve() / "disk", place / "small_disk.so"
        self.folder.mkdir()
        source = Path(__file__).with_name("small_disk.cpp")
        subprocess.run(["g++", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self.env = {
            "LD_PRELOAD": str(library),
            "SMALL_DISK": str(self.folder),
            "SMALL_DISK_BYTES": str(DISK_BYTES),
        }

    def fill(self, leaving=0):
        with (self.folder / "filler").open("ab") as filler:  # It is sparse, so it takes no real room.
            filler.truncate(filler.tell() + max(0, DISK_BYTES - bytes_in(self.folder) - leaving))

    def free(self):
        (self.folder / "filler").unlink(missing_ok=True)


class MountedDisk(SimulatedDisk):
    def __init__(self, folder):
        assert shutil.disk_usage(folder).total <= DISK_BYTES
        self.folder, self.env = folder, {}

    def fill(self, leaving=0):
        with (self.folder / "filler").open("ab", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(1 << 20))
            filler.truncate(filler.tell() - leaving)
