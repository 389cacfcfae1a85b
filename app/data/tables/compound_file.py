"""Reads the container of an xls file: streams that are stored as chains of sectors."""

import struct
from collections.abc import Sequence

_ENTRY = struct.Struct("<64sH50xiI4x")
_MINI_SECTOR = 64
_MIN_FULL_STREAM = 4096


def read_stream(file: bytes, names: Sequence[str]) -> bytes:
    """Returns the stream with the first of these names that is there, or else nothing."""
    (shift,) = struct.unpack_from("<H", file, 30)
    if shift not in (9, 12):
        raise ValueError("its header is damaged")
    size = 1 << shift
    sectors = file[size:]
    directory, mini_table, more_tables = struct.unpack_from("<i8xi4xi", file, 48)
    tables = _numbers(file[76:512])
    while more_tables >= 0 and len(tables) * size <= len(file):
        *listed, more_tables = _numbers(_sector(sectors, more_tables, size))
        tables += listed
    table = _numbers(b"".join(_sector(sectors, number, size) for number in tables if number >= 0))
    entries = [
        (name[:length].decode("utf-16-le", "replace").rstrip("\0").casefold(), start, stream_size)
        for name, length, start, stream_size in _ENTRY.iter_unpack(_chain(sectors, table, directory, size))
    ]
    found = (entry for name in names for entry in entries if entry[0] == name.casefold())
    _, start, stream_size = next(found, ("", -1, 0))
    if stream_size < _MIN_FULL_STREAM:
        # Small streams are chains of small sectors, within the stream of the first entry.
        mini_numbers = _numbers(_chain(sectors, table, mini_table, size))
        sectors, table, size = _chain(sectors, table, entries[0][1], size), mini_numbers, _MINI_SECTOR
    return _chain(sectors, table, start, size)[:stream_size]


def _numbers(data: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(data) // 4}i", data))


def _sector(sectors: bytes, number: int, size: int) -> bytes:
    return sectors[number * size : (number + 1) * size].ljust(size, b"\0")


def _chain(sectors: bytes, table: Sequence[int], number: int, size: int) -> bytes:
    found = bytearray()
    while 0 <= number < len(table) and len(found) < len(sectors):
        found += _sector(sectors, number, size)
        number = table[number]
    return bytes(found)
