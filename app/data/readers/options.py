"""Declares the options of an import: those of its tables, and a few for images and arrays."""

from typing import Literal, Self

from pydantic import Field

from app.data.dataset import ColumnType
from app.data.tables import TableOptions

_AS_CELLS = {"image": "text", "mask": "text", "boxes": "text", "audio": "text", "array": "text"}


class ImportOptions(TableOptions):
    types: dict[str, ColumnType] | None = Field(  # type: ignore[assignment]
        None, description="Types by column name; in a form, as JSON."
    )
    skip_broken: bool | None = Field(
        None, description="Leave out rows with a broken, missing or unpaired file, in place of refusing."
    )
    masks: str | None = Field(
        None,
        max_length=200,
        description="The masks' folder or the ending of their names, or `none` if no images are masks.",
    )
    boxes: Literal["coco", "voc", "yolo", "table", "none"] | None = Field(
        None, description="The format of the images' boxes, or `none` to read no boxes."
    )
    box_frame: Literal["stored", "upright"] | None = Field(
        None, description="Whether boxes were drawn before or after EXIF turned their images."
    )
    prose: bool | None = Field(
        None, description="Whether text files are prose, and not tables. By default their content tells."
    )

    @classmethod
    def of(cls, options: TableOptions) -> Self:
        """Returns the import options among `options`, without the fields that a subclass adds."""
        return cls(**options.model_dump(include=set(cls.model_fields), exclude_unset=True))

    def for_tables(self) -> TableOptions:
        """Returns the options for a table, in which a column of images is the text of their names."""
        given = self.model_dump(include=set(TableOptions.model_fields), exclude_none=True)
        if self.types:
            given["types"] = {name: _AS_CELLS.get(kind, kind) for name, kind in self.types.items()}
        return TableOptions(**given)
