"""Tells a table's format from its content."""

import re
import zipfile

from app.data.tables.base import ReadReport, TableFile
from app.data.tables.delimited import Delimited
from app.data.tables.options import TableOptions
from app.data.tables.parquet import Parquet
from app.data.tables.records import Records
from app.data.tables.text import WIDE_MARKS
from app.data.tables.workbooks import Workbook
from app.data.uploads import Upload
from app.errors import Refusal

_WORKBOOK_PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb"}
_JSON = re.compile(rb'\s*+(?:(?:```|//|#).*+\s*+)*+(\{\s*["}]|\[\s*[\[{]|\[\s*\]\s*$)')
_OTHER_FORMATS = {
    re.compile(rb"%PDF"): "a PDF",
    re.compile(rb"\x80[\x02-\x05]"): "a Python pickle, which is never loaded",
    re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!|\?xml|html|table)"): "a web page or XML",
    re.compile(rb"(?s).{257}ustar[\0 ]"): "a tar archive",
    re.compile(
        rb"7z\xbc\xaf|Rar!\x1a|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"
    ): "packed, but not by zip or gzip",
    re.compile(rb"SQLite format 3"): "an SQLite database",
    re.compile(rb"\x89HDF|ARROW1|MATLAB \d"): "an HDF5, Arrow or MATLAB file",
    re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"): "an image",
    re.compile(rb"\x93NUMPY"): "a NumPy array",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")


def is_table(upload: Upload) -> bool:
    return _format_of(upload) is not None


def is_delimited(upload: Upload) -> bool:
    return _format_of(upload) == "csv"


def is_binary(upload: Upload) -> bool:
    return _is_binary(_start(upload))


def open_table_file(upload: Upload, options: TableOptions, report: ReadReport) -> TableFile:
    kind = _format_of(upload)
    if not kind and (other := _other_format(_start(upload))):
        raise Refusal(f"`{upload.name}` is {other}. Save the table as CSV, Excel, Parquet or JSON Lines.")
    if not (kind := kind or (options.encoding and "csv")):
        raise Refusal(
            f"`{upload.name}` is not a CSV, Excel, Parquet or JSON table. If it is text, set `encoding`."
        )
    report.record(format=kind)
    if kind == "csv":
        return Delimited(upload, options, report)
    if kind == "json":
        return Records(upload, options, report)
    if kind == "parquet":
        return Parquet(upload, options, report)
    return Workbook(upload, options, report, kind)


def _start(upload: Upload) -> bytes:
    with upload.path.open("rb") as file:
        return file.read(4096)


def _other_format(start: bytes) -> str | None:
    return next((what for signature, what in _OTHER_FORMATS.items() if signature.match(start)), None)


def _format_of(upload: Upload) -> str | None:
    start = _start(upload)
    if start.startswith(b"PK") and start[2:4] in (b"\x03\x04", b"\x05\x06"):
        return _zipped_format(upload, start)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "xls"
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        return "parquet"
    bare = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if _JSON.match(bare):
        return "json"
    return None if _is_binary(start) or _other_format(start) else "csv"


def _is_binary(start: bytes) -> bool:
    if start.startswith(WIDE_MARKS):
        return False
    return b"\0\0\0" in start[:16] or len(_CONTROL.findall(start)) > len(start) / 50


def _zipped_format(upload: Upload, start: bytes) -> str | None:
    if b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet" in start[:100]:
        return "ods"
    try:
        with zipfile.ZipFile(upload.path) as archive:
            return next(filter(None, map(_WORKBOOK_PARTS.get, archive.namelist())), None)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return None
