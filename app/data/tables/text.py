"""Bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Collection, Generator
from pathlib import Path
from typing import NamedTuple

from app.data.spelling import clean
from app.data.tables.source import Remedy, Source, TableRefusal
from app.errors import Refusal

LONGEST_LINE = 1 << 24
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_SAMPLE_BYTES = 1 << 18
_BATCH_CHARACTERS = 1 << 16
_MAX_CHOICES = 4
_WESTERN = "cp1252"
_LEGACY_ENCODINGS = {
    _WESTERN: "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp1251": "Cyrillic (Windows-1251)",
    "koi8-r": "Cyrillic (KOI8-R)",
    "cp866": "Cyrillic (DOS)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp874": "Thai (Windows-874)",
    "gb18030": "Simplified Chinese (GB18030)",
    "big5hkscs": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "euc_jis_2004": "Japanese (EUC-JP)",
    "cp949": "Korean (Windows-949)",
}
_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *_LEGACY_ENCODINGS)
# A Western file's lone accent is easily taken for a letter of another alphabet, and seldom for one of these.
_DISTINCT = {"cp1250", "iso8859-2", "cp1254", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"}


class _Lead(NamedTuple):
    """How far another encoding's confidence must be above that of Windows-1252."""

    difference: float
    ratio: float

    def is_met(self, confidence: float, western: float) -> bool:
        return confidence >= max(western + self.difference, western * self.ratio)


_DOUBTFUL = _Lead(0.02, 1.4)
_SURE = [_Lead(0.05, 5)]
_SURE_IF_DISTINCT = [_Lead(0.05, 1.5), _Lead(0.02, 4)]


def settle_encoding(source: Source) -> str:
    encoding = source.options.encoding or _detect(source)
    source.account.record(encoding=encoding)
    return encoding


def encoding_that_spells(path: Path, words: Collection[str]) -> str | None:
    """Returns the encoding in which most cells are among `words`, such as a model's columns and classes."""
    sample, known = _sample(path), {word.casefold() for word in words}
    readings = {name: sample.decode(name, "replace") for name in ("utf-8", *_LEGACY_ENCODINGS)}
    counts = {
        name: sum(not cell.isascii() and clean(cell).casefold() in known for cell in text.split(","))
        for name, text in readings.items()
    }
    best = [name for name, count in counts.items() if count == max(counts.values()) > 0]
    return best[0] if len({readings[name] for name in best}) == 1 else None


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
    if not (sample := _sample(source.path)):
        return "utf-8"
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    confidences = {name: guess["confidence"] for guess in guesses if (name := guess["encoding"])}
    if not confidences:
        raise Refusal(f"The encoding of `{source.name}` is not known. Set `encoding` to the one it uses.")
    best = next(iter(confidences))
    if best not in _LEGACY_ENCODINGS:
        return best
    return _legacy_encoding(source, sample, best, confidences)


def _legacy_encoding(source: Source, sample: bytes, best: str, confidences: dict[str, float]) -> str:
    """Windows-1252 is by far the commonest, so another needs a clear lead. What is close is refused."""
    cells = {name: sample.decode(name, "replace").split(",") for name in (_WESTERN, best)}
    pairs = zip(cells[_WESTERN], cells[best], strict=False)
    index = next((index for index, (one, other) in enumerate(pairs) if one != other), None)
    shown = {name: f"`{each[index or 1].strip()[:40]}`" for name, each in cells.items()}
    scores = confidences[best], confidences.get(_WESTERN, 0)
    is_sure = any(lead.is_met(*scores) for lead in (_SURE_IF_DISTINCT if best in _DISTINCT else _SURE))
    if index is None or not (_DOUBTFUL.is_met(*scores) or "\ufffd" in "".join(cells[_WESTERN])):
        best = _WESTERN
    elif not is_sure:
        names: dict[str, str] = {}
        for name in (best, _WESTERN, *confidences):
            names.setdefault(sample.decode(name, "replace"), name)
        choices = [name for text, name in names.items() if "\ufffd" not in text][:_MAX_CHOICES]
        raise TableRefusal(
            f"`{source.name}` is not UTF-8, and has too few letters to show its encoding: {shown[best]} in "
            f"{best} is {shown[_WESTERN]} in {_WESTERN}. Set `encoding` to the one it uses.",
            *(Remedy(_LEGACY_ENCODINGS.get(name, name), {"encoding": name}) for name in choices),
        )
    source.account.warn(
        f"`{source.name}` is not UTF-8. It was read as {_LEGACY_ENCODINGS[best]}, which gives {shown[best]}. "
        "If letters look wrong, set `encoding`."
    )
    return best


def _sample(path: Path) -> bytes:
    """Returns the first cells that are more than ASCII, each once. The rest says nothing of the encoding."""
    with path.open("rb") as file:
        block = file.read(_SAMPLE_BYTES)
        if block.startswith(WIDE_MARKS) or block.count(0) > len(block) / 4:
            return block  # UTF-16 and UTF-32 cannot be cut at single bytes.
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        block += file.readline(LONGEST_LINE)
    cells = dict.fromkeys(cell for cell in re.split(rb'[,;\t\r\n"\0]', block) if not cell.isascii())
    return b",".join([b"", *cells, b""]) if cells else b""
