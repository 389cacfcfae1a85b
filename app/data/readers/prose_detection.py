"""Tells files of prose from tables that are saved as text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from app.data.readers.entries import Entry, Unpacker
from app.data.readers.options import ImportOptions
from app.data.readers.table_choice import TABLE_SUFFIXES
from app.data.tables import TableOptions
from app.data.tables.formats import is_delimited
from app.data.tables.text import WIDE_MARKS

PAPERWORK = re.compile(r"read.?me|licen[cs]e|copying|notice|citation|changelog", re.IGNORECASE)
MAYBE_TABLE_SUFFIXES = frozenset({".txt", ".dat", ".data", ".tab", ".json"})

_MARKUP_SUFFIXES = (".md", ".markdown", ".rst")
_SUFFIXES = (".txt", ".text", *_MARKUP_SUFFIXES)
_TABLE_OPTIONS = TableOptions.model_fields.keys() - {"encoding"}
_JUDGED_FILES = 9
_SAMPLE_BYTES = 1 << 16
_MIN_LETTER_SHARE = 0.6
_MIN_WORDS_PER_LINE = 4
_LINES_PER_PARAGRAPH = 50  # With fewer blank lines than this, they only part a table from its notes.
# In prose a space follows a comma or a semicolon, and a tab only indents.
_TIGHT_SEPARATOR = re.compile(
    r"""[\t|]|(?<!\d)[,;](?![\s'"\u201d\u2019)\]*_-])|\d[,;][^\W\d]|[,;]"\w|"[,;]|\w {2,}\S"""
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{1,3}")
_NOT_LETTER = re.compile(r"[!-@\[-`{-~]")


def prose_among(files: Sequence[Entry], options: ImportOptions, unpacker: Unpacker) -> list[Entry]:
    """Returns the files to read as prose, or none if the upload is to be read as tables."""
    files = [each for each in files if not (each.archive and PAPERWORK.search(each.parts[-1]))]
    named = list(filter(_is_named_as_text, files))
    if options.prose is not None:
        chosen = [each for each in files if each.suffix in _SUFFIXES or not each.archive] or files
        return chosen if options.prose else []
    others = [each for each in files if not _is_named_as_text(each)]
    if options.model_dump(include=_TABLE_OPTIONS, exclude_none=True) or any(
        not each.archive or each.suffix in TABLE_SUFFIXES | MAYBE_TABLE_SUFFIXES for each in others
    ):
        return []
    plain = [each for each in named if each.suffix not in _MARKUP_SUFFIXES]
    judged = sorted(plain, key=lambda each: -each.size)[:_JUDGED_FILES]
    votes = sum(each.size if _is_prose(each, options, unpacker) else -each.size for each in judged)
    return named if votes > 0 or not plain else []


def _is_named_as_text(file: Entry) -> bool:
    return file.suffix in _SUFFIXES or not (file.suffix or file.archive)


def _is_prose(file: Entry, options: ImportOptions, unpacker: Unpacker) -> bool:
    if not is_delimited(upload := unpacker.on_disk(file)):
        return False
    with upload.path.open("rb") as stream:
        start = stream.read(_SAMPLE_BYTES)
    # Any encoding but these spells spaces and separators as ASCII does, which is all that counts here.
    encoding = options.encoding or ("utf-16" if start.startswith(WIDE_MARKS) else "utf-8")
    return looks_like_prose(start.decode(encoding, "replace").replace("\0", ""))


def looks_like_prose(text: str) -> bool:
    """Returns whether a text is mostly words, in sentences or paragraphs, and has no columns."""
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.strip())]
    filled, marks = [line for line in lines if line], "".join(text.split())
    if not filled or len(_NOT_LETTER.findall(marks)) > (1 - _MIN_LETTER_SHARE) * len(marks):
        return False
    if _has_columns(filled):
        return False
    # A line such as `* * *` or `%` only parts one piece from the next.
    worded = [line for line in filled if _NOT_LETTER.sub("", line).strip()]
    words = [len(_UNSPACED.sub(" x ", line).split()) for line in worded]
    paragraphs = sum(bool(before) and not line for before, line in pairwise(lines))
    has_paragraphs = paragraphs * _LINES_PER_PARAGRAPH >= len(filled) and paragraphs > 1
    if has_paragraphs:
        return sum(words) >= _MIN_WORDS_PER_LINE / 2 * len(words)
    is_headed = words[0] == 1 and filled[0].isidentifier() and filled[0].islower() and all(lines)
    return sum(words) >= _MIN_WORDS_PER_LINE * len(words) and not is_headed


def _has_columns(lines: list[str]) -> bool:
    """Returns whether most lines are cut into cells."""
    if sum(bool(_TIGHT_SEPARATOR.search(line.rstrip(",;"))) for line in lines) > 0.6 * len(lines) > 1:
        return True
    for separator in (",", ";", None):
        widths = Counter(len(line.rstrip(",;").split(separator)) for line in lines)
        width, count = widths.most_common(1)[0]
        if width > 1 and count >= max(2, 0.9 * len(lines)):
            return True
    return False
