"""Opens sound files, for import, training and prediction alike. No clip is ever decoded whole."""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.data.scanning import release_pages
from app.errors import Refusal
from app.limits import AUDIO_SECONDS

MIN_RATE, MAX_RATE = 100, 768_000
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au"}
    # These cannot be decoded, and are listed so that they are reported.
    | {".m4a", ".aac", ".wma", ".weba"}
)

Signal = NDArray[np.float32]

_BLOCK = 1 << 17
_UNKNOWN_LENGTH = 1 << 62  # libsndfile gives more for a stream whose header has no length.
_MAX_SAMPLE = 1e12  # Its power still fits float32. Some programs write integer levels as floats.
_MAX_RATIO_TERM = 1000  # The filter of a resampler grows with the terms of its ratio.
_FILTER_REACH = 10  # of `resample_poly`, in samples of the lower rate
_MIN_UNREAD_BYTES, _MAX_UNREAD_SHARE = 4096, 0.05
_BYTES_BETWEEN_RELEASES = 1 << 24
_READ_IN_PART = {
    "MP3": "an MP3 whose header does not give its whole length",
    "OGG": "an OGG file of several streams, of which only the first can be read",
}
_ID3_HEADER, _MAX_TAGS, _MAX_PADDING = 10, 4, 1 << 16


class AudioInfo(NamedTuple):
    samples: int = 0
    """Counts the samples of one channel."""
    rate: int = 0
    channels: int = 0


class Clip(NamedTuple):
    file: IO[bytes]
    where: str
    """Names the clip in a message."""

    @classmethod
    def at(cls, column: Column, row: int) -> "Clip":
        """Returns a cell of an audio column, which is read where it lies."""
        assert column.blob is not None
        start, stop = column.values[row].tolist()
        where = f"`{column.sources[row]}`" if column.sources[row] else f"`{column.name}` in row {row}"
        is_large = stop - start > _BYTES_BETWEEN_RELEASES
        file: Any = _MappedFile(column.blob[start:stop]) if is_large else io.BytesIO(column.content(row))
        return cls(file, where)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Gives the clip as a `SoundFile`, and turns what goes wrong with that into a refusal."""
        import soundfile  # Only an export that takes sound needs it.

        try:
            sound = soundfile.SoundFile(_without_tags(self.file))
        except soundfile.LibsndfileError as error:
            raise Refusal(
                f"{self.where} is not a WAV, FLAC, OGG or MP3 file that can be read. Convert it to one."
            ) from error
        # Otherwise soundfile seeks after each block, which garbles MP3 and fails on a stream of no length.
        sound.seekable = lambda: False
        try:
            with sound:
                yield sound
        except soundfile.LibsndfileError as error:
            raise Refusal(f"{self.where} is a damaged sound file ({error.error_string}).") from error

    def blocks(self, sound: Any) -> Iterator[Signal]:
        """Yields the samples of the opened clip, as time × channels."""
        left, size = sound.frames, max(1, _BLOCK // sound.channels)
        while left and len(block := sound.read(min(left, size), "float32", always_2d=True)):
            left -= len(block)
            if not np.abs(block).max() <= _MAX_SAMPLE:
                raise Refusal(f"{self.where} has samples that are infinite, huge or not numbers.")
            yield block

    def mono(self, rate: int) -> Iterator[Signal]:
        """Yields the mean of the channels at this rate, a block at a time."""
        with self.opened() as sound:
            shares = np.full(sound.channels, 1 / sound.channels, np.float32)
            yield from _resampled((block @ shares for block in self.blocks(sound)), sound.samplerate, rate)

    def checked(self) -> tuple[AudioInfo, bool]:
        """Decodes a clip that comes in, and returns what it holds and whether that is all silence."""
        samples, is_silent = 0, True
        with self.opened() as sound:
            rate = sound.samplerate
            if not MIN_RATE <= rate <= MAX_RATE:
                raise Refusal(
                    f"{self.where} has a sample rate of {rate:,} Hz, "
                    f"and those from {MIN_RATE} to {MAX_RATE:,} Hz are read."
                )
            declared = sound.frames if sound.frames < _UNKNOWN_LENGTH else 0
            for block in self.blocks(sound):
                if max(declared, samples := samples + len(block)) > AUDIO_SECONDS.maximum * rate:
                    raise Refusal(
                        AUDIO_SECONDS.passed(f"The length of {self.where} is", "Cut it into parts.")
                    )
                is_silent = is_silent and not block.sum(axis=1).any()
            if sound.format in _READ_IN_PART and self._has_unread_sound():
                raise Refusal(f"{self.where} is {_READ_IN_PART[sound.format]}. Save it again.")
            if not samples:
                raise Refusal(f"{self.where} is empty: it holds no sound.")
            return AudioInfo(samples, rate, sound.channels), is_silent

    def _has_unread_sound(self) -> bool:
        """Returns whether much of the file is left. libsndfile stops at the length that it expects."""
        place, following = self.file.tell(), self.file.read(_MIN_UNREAD_BYTES)
        size = self.file.seek(0, io.SEEK_END)
        self.file.seek(max(0, size - _MIN_UNREAD_BYTES))
        is_tag = b"APETAGEX" in self.file.read(_MIN_UNREAD_BYTES) or b"\xff" not in following
        return size - place > max(_MIN_UNREAD_BYTES, _MAX_UNREAD_SHARE * size) and not is_tag

    def is_silent(self) -> bool:
        with self.opened() as sound:
            return not any(block.sum(axis=1).any() for block in self.blocks(sound))


def durations(column: Column, rows: Rows) -> NDArray[np.float64]:
    """Returns the seconds of each row's clip, or 0 where it is missing."""
    assert column.audio_info is not None
    return np.asarray(column.audio_info[rows, 0] / np.maximum(column.audio_info[rows, 1], 1))


def _without_tags(file: IO[bytes]) -> Any:
    """Returns the file past its ID3 tags. libsndfile finds no MP3 behind padding or a second tag."""
    start = file.seek(0)
    for _ in range(_MAX_TAGS):
        if not (header := file.read(_ID3_HEADER)).startswith(b"ID3"):
            break
        size = sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:])))
        start = file.seek(start + _ID3_HEADER + size)
        padding = file.read(_MAX_PADDING)
        start = file.seek(start + len(padding) - len(padding.lstrip(b"\0")))
    # Only a frame of MP3 starts with this byte. Whatever else follows a tag is left to libsndfile.
    file.seek(start)
    start = start if file.read(1) == b"\xff" else 0
    file.seek(start)
    return _Tail(file, start) if start else file


class _Tail:
    """Reads a file as if it began at `start`."""

    def __init__(self, file: IO[bytes], start: int) -> None:
        self._file, self._start, self.read = file, start, file.read

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return (
            self._file.seek(offset + self._start if whence == io.SEEK_SET else offset, whence) - self._start
        )


class _MappedFile(io.RawIOBase):
    """Reads a part of a mapped file, without keeping what it has read in this process's memory."""

    def __init__(self, content: NDArray[np.uint8]) -> None:
        self._content, self._place, self._unreleased = content, 0, 0

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, len(self._content))[whence])
        return self._place

    def readinto(self, buffer: Any) -> int:
        part = self._content.data[self._place : self._place + len(buffer)]
        buffer[: len(part)] = part
        self._place, self._unreleased = self._place + len(part), self._unreleased + len(part)
        if self._unreleased > _BYTES_BETWEEN_RELEASES:
            release_pages(self._content)
            self._unreleased = 0
        return len(part)


def _resampled(blocks: Iterable[Signal], source: int, target: int) -> Iterator[Signal]:
    """Yields in blocks what `resample_poly` gives for the whole signal."""
    slower, faster = sorted((source, target))
    ratio = Fraction(slower, faster).limit_denominator(max(_MAX_RATIO_TERM, faster // slower + 1))
    up, down = (ratio if target < source else 1 / ratio).as_integer_ratio()
    if up == down:
        yield from blocks
        return
    from scipy.signal import resample_poly

    # Parts start at multiples of `down`, where the two rates have a sample at the same moment.
    margin = down * math.ceil(_FILTER_REACH * max(up, down) / (up * down))
    step = down * max(1, _BLOCK // max(up, down))
    held, skipped = np.zeros(margin, np.float32), margin * up // down
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) >= step + 2 * margin:
            yield resample_poly(held[: step + 2 * margin], up, down)[skipped:-skipped]
            held = held[step:]
    yield resample_poly(held, up, down)[skipped:]
