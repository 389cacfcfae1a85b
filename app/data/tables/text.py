"""Decodes bytes into lines of text."""

import codecs
import io
import re
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from pathlib import Path

from app.data.spelling import clean
from app.data.tables.base import Remedy, TableRefusal, TextFile
from app.errors import Refusal

MAX_LINE_LENGTH = 1 << 24
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_SAMPLE_BYTES = 1 << 18
_BATCH_CHARACTERS = 1 << 16
_MAX_CHOICES = 4
_WESTERN = "cp1252"
LEGACY_ENCODINGS = {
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
_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *LEGACY_ENCODINGS)
# How far chardet's confidence in another encoding must be above that in Windows-1252, by far the commonest.
_DOUBTFUL_LEAD, _SURE_LEAD = 0.02, 0.045
_OTHER_ALPHABETS = re.compile("[\u0370-\u0e7f]+")  # From Greek to Thai.


def resolve_encoding(source: TextFile) -> str:
    encoding = source.options.encoding or _detect(source)
    source.report.record(encoding=encoding)
    return encoding


def line_batches(source: TextFile, encoding: str) -> Generator[list[str], None, None]:
    """Yields a file's lines in batches, with their own line ends."""
    with closing(text_batches(source, encoding)) as batches:
        yield from map(lines_of, batches)


def lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def text_batches(source: TextFile, encoding: str) -> Generator[str, None, None]:
    """Yields a file's text, some whole lines at a time."""
    size = max(source.path.stat().st_size, 1)
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    with source.path.open("rb") as file, io.TextIOWrapper(file, codec, newline="") as text:
        try:
            while chunk := text.read(_BATCH_CHARACTERS):
                rest = text.readline(MAX_LINE_LENGTH)
                if len(rest) == MAX_LINE_LENGTH:
                    raise Refusal(
                        f"`{source.name}` has a line of over {MAX_LINE_LENGTH >> 20} MB, the limit."
                    )
                source.share_read = file.tell() / size
                yield chunk + rest
        except UnicodeError as error:
            raise undecodable(source, encoding, error) from error


def undecodable(source: TextFile, encoding: str, error: UnicodeError) -> Refusal:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        around = error.object[max(error.start - 20, 0) : error.end + 20].decode(encoding, "replace")
        near = f", near `{' '.join(around.split())}`"
    return Refusal(f"`{source.name}` is not {encoding} throughout{near}. Set `encoding` to the one it uses.")


def _detect(source: TextFile) -> str:
    if not (sample := non_ascii_sample(source.path)):
        return "utf-8"
    if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
        return "utf-8"  # As chardet would say, but loading it takes longer than reading most tables.
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    if not (confidences := {name: guess["confidence"] for guess in guesses if (name := guess["encoding"])}):
        raise Refusal(f"The encoding of `{source.name}` is not known. Set `encoding` to the one it uses.")
    best = next(iter(confidences))
    if best not in LEGACY_ENCODINGS:
        return best
    lead = confidences[best] - confidences.get(_WESTERN, 0)
    likely, western = sample.decode(best, "replace"), sample.decode(_WESTERN, "replace")
    # The Italian word è is the Russian word и, so letters of another alphabet count only side by side.
    is_lone = max(map(len, _OTHER_ALPHABETS.findall(likely)), default=0) == 1
    if likely == western or ((lead < _DOUBTFUL_LEAD or is_lone) and "\ufffd" not in western):
        best = _WESTERN
    elif lead < _SURE_LEAD:
        raise _too_few_letters(source, sample, best, confidences)
    cell = sample.decode(best, "replace").strip(", ").partition(",")[0]
    source.report.warn(
        f"`{source.name}` is not UTF-8. It was read as {LEGACY_ENCODINGS[best]}, which gives `{cell[:40]}`. "
        "If letters look wrong, set `encoding`."
    )
    return best


def _too_few_letters(source: TextFile, sample: bytes, best: str, others: Iterable[str]) -> Refusal:
    """Returns a refusal that offers the likeliest of the readings that differ."""
    readings: dict[str, str] = {}
    for name in (best, _WESTERN, *others):
        readings.setdefault(sample.decode(name, "replace"), name)
    choices = [name for text, name in readings.items() if "\ufffd" not in text][:_MAX_CHOICES]
    pairs = ([cell.decode(name, "replace") for name in (best, _WESTERN)] for cell in sample.split(b","))
    likely, western = next(pair for pair in pairs if pair[0] != pair[1])
    return TableRefusal(
        f"`{source.name}` is not UTF-8, and has too few letters to show its encoding: `{likely[:40]}` in "
        f"{best} is `{western[:40]}` in {_WESTERN}. Set `encoding` to the one it uses.",
        *(Remedy(LEGACY_ENCODINGS.get(name, name), {"encoding": name}) for name in choices),
    )


def non_ascii_sample(path: Path) -> bytes:
    """Returns the first cells that are more than ASCII, each once. The rest says nothing of the encoding."""
    with path.open("rb") as file:
        block = file.read(_SAMPLE_BYTES)
        if block.startswith(WIDE_MARKS) or block.count(0) > len(block) / 4:
            return block  # UTF-16 and UTF-32 cannot be cut at single bytes.
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        block += file.readline(MAX_LINE_LENGTH)
    cells = dict.fromkeys(cell for cell in re.split(rb'[,;\t\r\n"\0]', block) if not cell.isascii())
    return b",".join([b"", *cells, b""]) if cells else b""


def encoding_that_spells(path: Path, words: Collection[str]) -> str | None:
    """Returns the encoding in which most cells are among `words`, such as a model's columns and classes."""
    sample, known = non_ascii_sample(path), {word.casefold() for word in words}
    readings = {name: sample.decode(name, "replace") for name in ("utf-8", *LEGACY_ENCODINGS)}
    counts = {
        name: sum(not cell.isascii() and clean(cell).casefold() in known for cell in text.split(","))
        for name, text in readings.items()
    }
    best = [name for name, count in counts.items() if count == max(counts.values()) > 0]
    return best[0] if len({readings[name] for name in best}) == 1 else None
