"""Fetching a sample's files, each checked against its SHA-256."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from app.data.readers.entries import Entry, Unpacker
from app.data.uploads import ReportProgress, Upload, stage
from app.errors import Refusal

MIRROR_VARIABLE = "LAYERSMITH_SAMPLES_URL"

_PIECE = 1 << 16
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Download:
    url: str
    size: int
    sha256: str
    sum_is_of_content: bool = False
    """The sum is taken after undoing gzip, since copies of this file go round with other gzip headers."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch(files: Sequence[Download], brought: Path, scratch: Path, progress: ReportProgress) -> list[Upload]:
    """A file in the folder `brought` is not downloaded. A mirror has a folder of that same name."""
    import requests

    total, done, uploads = sum(file.size for file in files), 0, []
    mirror = os.environ.get(MIRROR_VARIABLE, "").rstrip("/")
    for file in files:
        url = f"{mirror}/{brought.name}/{file.name}" if mirror else file.url
        meter = _Meter(file, stage(progress, done / total, (done + file.size) / total))
        try:
            uploads.append(Upload(file.name, _fetch_one(file, url, brought / file.name, scratch, meter)))
        except requests.RequestException as error:
            cause = "the connection failed"
            if error.response is not None:
                cause = f"the answer was {error.response.status_code}"
                error.response.close()
            missing = ", ".join(each.url for each in files if not (brought / each.name).is_file())
            site = f" from {MIRROR_VARIABLE}" if mirror else ""
            raise Refusal(
                f"`{file.name}` could not be downloaded{site}: {cause}. If the server is offline, download "
                f"{missing} on another machine, copy what you get into the folder {brought} and try again."
            ) from error
        done += file.size
    return uploads


def _fetch_one(file: Download, url: str, brought: Path, scratch: Path, meter: "_Meter") -> Path:
    import pooch

    def download(url: str, path: str, _: object) -> None:
        if brought.is_file():
            shutil.copyfile(brought, path)
        else:
            pooch.HTTPDownloader(meter, _PIECE, timeout=_PATIENCE_SECONDS)(url, path, None)
        if file.sum_is_of_content:
            Unpacker(scratch).on_disk(Entry.of_upload(Upload(file.name, Path(path)))).path.replace(path)

    pooch.get_logger().setLevel("WARNING")  # It would log a mirror's address, password and all.
    try:
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", file.name, scratch, downloader=download))
    except OSError:
        raise  # Some of the errors of requests are ValueErrors too.
    except ValueError as error:
        where, advice = (
            (brought, "Replace or remove it") if brought.is_file() else (f"`{file.name}`", "Try again")
        )
        raise Refusal(f"{where} does not match its checksum, so it was not used. {advice}.") from error


class _Meter:
    """What Pooch expects of a progress bar."""

    total = 0

    def __init__(self, file: Download, progress: ReportProgress) -> None:
        self._file, self._progress = file, progress
        self._bytes = 0

    def update(self, size: int) -> None:
        self._bytes += size
        self._progress(min(1, self._bytes / self._file.size))

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass
