"""Decides whether an upload's images have boxes, and in which format."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from app.data.readers.boxes.annotations import Candidates, Found
from app.data.readers.boxes.assembling import BoxFiles
from app.data.readers.boxes.box_tables import find_tables, has_box_columns
from app.data.readers.boxes.coco import find_coco
from app.data.readers.boxes.placing import BOXES_COLUMN
from app.data.readers.boxes.voc import find_voc
from app.data.readers.boxes.yolo import find_yolo, label_files
from app.data.readers.entries import Entry, Unpacker
from app.data.readers.image_index import ImageIndex, has_image_suffix
from app.data.readers.options import ImportOptions
from app.data.readers.pairing import NO_MASKS, find_masks
from app.data.readers.table_choice import TABLE_SUFFIXES
from app.data.tables import TableOptions, preview_table
from app.data.tables.reading import PREVIEW_ROWS
from app.errors import Refusal

_FINDERS: dict[str, Callable[[Candidates], Found | None]] = {
    "coco": find_coco,
    "voc": find_voc,
    "yolo": find_yolo,
    "table": find_tables,
}
_MAX_TABLES_TRIED = 20


class BoxSearch(NamedTuple):
    """Says which formats of boxes to look for. By default a table stays a table, whatever its columns."""

    options: ImportOptions = ImportOptions.model_construct()
    formats: tuple[str, ...] = ("coco", "voc", "yolo")
    is_asked: bool = False
    is_import: bool = False
    """Is true if the user could still ask for boxes that gave way, and so is told of them."""

    @classmethod
    def of(cls, options: ImportOptions, *, is_asked: bool = False) -> Self:
        """Returns the search that an import's options ask for."""
        if options.boxes:
            return cls(options, () if options.boxes == "none" else (options.boxes,), is_asked=True)
        # Options that name a table's own columns are for reading it as a table.
        if {*(options.types or ()), *(options.classes or ())} - {"image", BOXES_COLUMN}:
            return cls(options)
        return cls(options, tuple(_FINDERS), is_asked, is_import=True)

    def find(
        self, images: Sequence[Entry], others: Sequence[Entry], unpacker: Unpacker
    ) -> tuple[BoxFiles | None, list[str]]:
        """Returns the files of boxes, or else a note on any that gave way to masks or a table."""
        upload = Candidates(images, others, unpacker, self.options, self.is_asked)
        for name in self.formats if images else ():
            if not (found := _FINDERS[name](upload)):
                continue
            pairing = find_masks(images, None if self.options.masks == NO_MASKS else self.options.masks)
            has_masks = pairing is not None and self.options.masks != NO_MASKS
            if not self.is_asked and (has_masks or found.is_doubtful or _has_labels(upload, name)):
                note = f"Files such as `{found.files[0].name}` hold boxes. To find objects, set `boxes` to"
                return None, [f"{note} `{name}`."] if self.is_import else []
            masks, used = pairing.all_masks() if pairing else set(), set(found.files)
            rest = [each for each in others if each not in used]
            return BoxFiles(found, [each for each in images if each not in masks], rest), []
        if self.options.boxes and self.formats:
            raise Refusal(f"`boxes` is `{self.options.boxes}`, but no images have boxes in that format.")
        return None, []

    def refuse_without_images(self, others: Sequence[Entry], unpacker: Unpacker) -> None:
        """Refuses an upload that has files of boxes, and neither images nor a table."""
        if not self.formats or any(each.suffix in TABLE_SUFFIXES for each in others):
            return
        upload = Candidates((), others, unpacker, self.options, False)
        found = find_coco(upload) or find_voc(upload)
        if files := found.files if found else label_files(others):
            raise Refusal(
                f"Files such as `{files[0].name}` hold boxes, but the upload has no images. Zip the images "
                "with them, or choose both at once. Labelling tools often export them only if asked."
            )


def _has_labels(upload: Candidates, name: str) -> bool:
    """Returns whether a table says something else of the images than their boxes."""
    tables = upload.tables()
    if name == "table" or not tables or tables[_MAX_TABLES_TRIED:]:
        return False
    index, unpacker = ImageIndex(upload.images), upload.unpacker
    for table in tables:
        rows = preview_table(unpacker.on_disk(table), TableOptions.model_construct(), unpacker.scratch)[
            "rows"
        ]
        columns = [[str(row[key]) for row in rows] for key in (rows[0] if rows else ())]
        # The numbers of a table of classes may match the names of some images by chance.
        is_long = len(rows) >= min(len(upload.images) / 2, PREVIEW_ROWS)
        names_images = (all(map(index.matches, x)) and (is_long or has_image_suffix(x[0])) for x in columns)
        if columns[1:] and any(names_images) and not has_box_columns(table, upload):
            return True
    return False


BOX_FILES = BoxSearch()
