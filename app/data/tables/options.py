"""Declares the import options. Each overrides one decision, or settles one kind of refusal."""

import codecs
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.common.schema import parse_json
from app.data.dataset import DateOrder
from app.data.spelling import clean
from app.data.tables.notation import LINE_RANGE, NO_SEPARATOR, SEPARATOR_NAMES

CellType = Literal["number", "category", "text", "date"]


class TableOptions(BaseModel):
    """Says how to read a table. What is left out is detected."""

    model_config = ConfigDict(extra="forbid")

    encoding: str | None = Field(None, description="Such as utf-8, cp1250 or shift_jis.")
    separator: str | None = Field(None, description="One character, `tab`, `space` (runs of them) or `none`.")
    quoting: Literal["double", "single", "backslash", "none"] | None = Field(
        None, description='How cells are quoted: "a ""b""", \'a\', "a \\"b\\"", or not at all.'
    )
    sheet: str | None = Field(None, description="The name of a workbook's sheet.")
    header_row: int | None = Field(None, ge=0, description="The header's line, from 1; 0 if there is none.")
    skip_lines: str | None = Field(
        None, max_length=1000, description="Lines to leave out, such as 2,40-45,90-."
    )
    unnamed_column: Literal["first", "last"] | None = Field(
        None, description="Which column has no name, if the header is one cell short."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: DateOrder | None = Field(None, description="The order in a date such as 01/02/2024.")
    types: dict[str, CellType] | None = Field(None, description="Types by column name; in a form, as JSON.")
    gaps: list[str] | None = Field(None, description="Further cells that mean no value, such as -999.")
    column_gaps: dict[str, list[str]] | None = Field(
        None, description="The same for single columns, by name; in a form, as JSON."
    )
    classes: dict[str, dict[str, str]] | None = Field(
        None,
        description="By column, new names for classes; in a form, as JSON. Two with one name are merged.",
    )
    keep_labels: bool | None = Field(None, description="In a category, NA and the like are always classes.")
    bad_rows: Literal["skip", "keep"] | None = Field(
        None, description="What to do with a ragged, total, units or note row, in place of refusing it."
    )
    bad_cells: Literal["gap"] | None = Field(
        None, description="Read an invalid number or date as missing, in place of refusing it."
    )

    @field_validator("*", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any, info: Any) -> Any:
        return None if value == "" and info.field_name in TableOptions.model_fields else value

    @field_validator("types", "gaps", "column_gaps", "classes", mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        text = value[0] if isinstance(value, list) and len(value) == 1 else value
        is_json = isinstance(text, str) and re.match(r'\s*(\{|\[\s*["\]])', text)
        return parse_json(text.encode()) if is_json else value

    @field_validator("types", "column_gaps", "classes")
    @classmethod
    def _clean_names(cls, by_column: dict[str, Any] | None) -> dict[str, Any] | None:
        return by_column and {clean(name): value for name, value in by_column.items()}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"`{name}` is not an encoding; try utf-8, utf-16 or cp1252") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        text = text and SEPARATOR_NAMES.get(text.lower(), text)
        if text and text != NO_SEPARATOR and (len(text) > 1 or text in "\r\n\0\"'\\"):
            raise ValueError("a separator is `tab`, `space`, `none` or one character that is not a quote")
        return text

    @field_validator("skip_lines")
    @classmethod
    def _line_numbers(cls, text: str | None) -> str | None:
        if text and not all(map(LINE_RANGE.fullmatch, text.split(","))):
            raise ValueError("write line numbers and ranges, such as 2,40-45")
        return text

    def missing_marks(self, column: str) -> list[str]:
        return [*(self.gaps or ()), *(self.column_gaps or {}).get(column, ())]
