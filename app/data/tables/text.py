"""Bytes to lines of text."""

import io
from collections.abc import Generator
from pathlib import Path

from app.data.tables.source import Source
from app.errors import Refusal

LONGEST_LINE = 1 << 24

_SAMPLE_BYTES = 1 << 18
_BATCH_CHARACTERS = 1 << 16


def settle_encoding(source: Source) -> str:
    encoding = source.options.encoding or _detect(source)
    source.account.record(encoding=encoding)
    return encoding


def line_batches(source: Source, encoding: str) -> Generator[list[str], None, None]:
    """Lines with their own line ends."""
    size = max(source.path.stat().st_size, 1)
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    with source.path.open("rb") as file, io.TextIOWrapper(file, codec, newline="") as text:
        try:
            while piece := text.read(_BATCH_CHARACTERS):
                rest = text.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise Refusal(f"`{source.name}` has a line of over {LONGEST_LINE >> 20} MB, the limit.")
                source.share_read = file.tell() / size
                yield io.StringIO(piece + rest, newline="").readlines()
        except UnicodeError as error:
            raise undecodable(source, encoding, error) from error


def undecodable(source: Source, encoding: str, error: UnicodeError) -> Refusal:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        around = error.object[max(error.start - 20, 0) : error.end + 20].decode(encoding, "replace")
        near = f", near `{' '.join(around.split())}`"
    return Refusal(f"`{source.name}` is not {encoding} throughout{near}. Set `encoding` to the one it uses.")


def _detect(source: Source) -> str:
    sample = _telling_sample(source.path)
    if not sample:
        return "utf-8"
    import charset_normalizer

    wide = sample.startswith((b"\xff\xfe", b"\xfe\xff")) or _is_wide(sample)
    candidates = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"] if wide else ["utf_8", "cp1252"]
    # Unrestricted, the library takes many short Windows-1252 files for something else.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=10)
    possible = [name for match in matches for name in match.could_be_from_charset]
    if not possible:
        raise Refusal(
            f"`{source.name}` is not UTF-8, UTF-16 or Windows-1252. Set `encoding` to the one it uses, such "
            "as cp1250, cp1251, shift_jis or gbk."
        )
    if "utf_8" in possible:
        return "utf-8"
    if not wide:
        source.account.warn(
            f"`{source.name}` is not UTF-8, so it was read as Windows-1252. If letters look wrong, set "
            "`encoding`."
        )
    return possible[0].replace("_", "-")


def _is_wide(sample: bytes) -> bool:
    return sample.count(0) > len(sample) / 4


def _telling_sample(path: Path) -> bytes:
    """The first stretch that is more than ASCII, which says nothing of the encoding."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
        if _is_wide(sample):
            return sample
        while sample and sample.isascii():
            sample = file.read(_SAMPLE_BYTES)
        more = file.read(4096)
    if sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        return sample
    # It must not end inside a character.
    return sample + more[: next((index for index, byte in enumerate(more) if byte < 0x80), None)]
