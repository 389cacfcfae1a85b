"""Reads tables as people save them.

A `TableFile` gives a format's rows as text, a `Table` finds the header and the examples among them, a
`CellBuffer` keeps their columns on the disk as arrays, and `columns` decides what each means.
"""

from app.data.tables.appending import append_columns
from app.data.tables.formats import is_table
from app.data.tables.options import TableOptions
from app.data.tables.reading import check_table, preview_table, read_tables

__all__ = ["TableOptions", "append_columns", "check_table", "is_table", "preview_table", "read_tables"]
