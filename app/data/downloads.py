"""Downloads a sample's files, and checks each against its SHA-256."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO

from app.data.readers.entries import Entry, Unpacker
from app.data.uploads import ReportProgress, Upload, progress_stage
from app.errors import Refusal

MIRROR_VARIABLE = "LAYERSMITH_SAMPLES_URL"

_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 20
_RETRY_SECONDS = (0.25, 1, 3)
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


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


def fetch(files: Sequence[Download], local: Path, scratch: Path, progress: ReportProgress) -> list[Upload]:
    """Downloads the files that the folder `local` lacks. A mirror has them in a folder of the same name."""
    import requests

    total, done, uploads = sum(file.size for file in files), 0, []
    mirror = os.environ.get(MIRROR_VARIABLE, "").rstrip("/")
    for file in files:
        url = f"{mirror}/{local.name}/{file.name}" if mirror else file.url
        report = progress_stage(progress, done / total, (done + file.size) / total)
        try:
            uploads.append(Upload(file.name, _fetch_one(file, url, local / file.name, scratch, report)))
        except requests.RequestException as error:
            cause = "the connection failed"
            if error.response is not None:
                cause = f"the answer was {error.response.status_code}"
            missing = ", ".join(each.url for each in files if not (local / each.name).is_file())
            site = f" from {MIRROR_VARIABLE}" if mirror else ""
            raise Refusal(
                f"`{file.name}` could not be downloaded{site}: {cause}. If the server is offline, download "
                f"{missing} on another machine, copy what you get into the folder {local} and try again."
            ) from error
        done += file.size
    return uploads


def _fetch_one(file: Download, url: str, local: Path, scratch: Path, progress: ReportProgress) -> Path:
    import pooch

    def download(url: str, path: str, _: object) -> None:
        if local.is_file():
            shutil.copyfile(local, path)
        else:
            with Path(path).open("wb") as out:
                _download(url, out, file.size, progress)
        if file.sum_is_of_content:
            Unpacker(scratch).on_disk(Entry.of_upload(Upload(file.name, Path(path)))).path.replace(path)

    pooch.get_logger().setLevel("WARNING")  # It would log a mirror's address, password and all.
    try:
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", file.name, scratch, downloader=download))
    except OSError:
        raise  # Some of the errors of requests are ValueErrors too.
    except ValueError as error:
        where, advice = (
            (local, "Replace or remove it") if local.is_file() else (f"`{file.name}`", "Try again")
        )
        raise Refusal(f"{where} does not match its checksum, so it was not used. {advice}.") from error


def _download(url: str, out: IO[bytes], size: int, progress: ReportProgress) -> None:
    """Downloads a file, and retries after a passing fault. A try that gets further than any is free."""
    import requests

    pauses, furthest = iter(_RETRY_SECONDS), 0
    while True:
        try:
            return _download_rest(url, out, size, progress)
        except requests.RequestException as error:
            if isinstance(error, ValueError):  # The address is malformed.
                raise
            if error.response is not None and error.response.status_code not in _TRANSIENT_STATUSES:
                raise
            if out.tell() > furthest:
                pauses, furthest = iter(_RETRY_SECONDS), out.tell()
            if (pause := next(pauses, None)) is None:
                raise
            time.sleep(pause)


def _download_rest(url: str, out: IO[bytes], size: int, progress: ReportProgress) -> None:
    import requests

    # A range counts the bytes as they are sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={out.tell()}-"} if out.tell() else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            out.seek(0)
            out.truncate()
        for chunk in response.iter_content(_CHUNK_BYTES):
            out.write(chunk)
            progress(min(1, out.tell() / size))
