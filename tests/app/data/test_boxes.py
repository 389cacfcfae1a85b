"""A column of boxes is profiled, browsed, renamed and grown."""

import base64

import pytest

from app.data.browsing import find_rows, rows_to_json
from app.data.dataset import Dataset
from app.data.findings import findings
from app.data.fingerprints import cell_keys
from app.data.importing import Retyped
from app.data.profile import load_profile
from app.data.readers.options import ImportOptions
from app.errors import Refusal
from tests.app.updating.test_appending import Folders
from tests.support.boxes import Shown, as_coco, as_csv, as_voc, as_yolo, boxes_of, scenes
from tests.support.images import png, zipped

SHOWN = scenes()


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


@pytest.fixture
def zoo(folders):
    return folders.new(zipped(as_coco(SHOWN)))


def test_the_profile_counts_boxes_by_class_image_and_size(zoo):
    dataset = Dataset.load(zoo)
    _, profile = load_profile(dataset, zoo, dataset.names)["columns"]
    assert {each["label"]: each["count"] for each in profile["classes"]} == {"cat": 3, "no": 1, "zebra": 2}
    assert (profile["histogram"]["counts"], profile["mean"]) == ([1, 2, 2], 1.2)
    assert (profile["boxes"]["count"], profile["boxes"]["empty_images"]) == (6, 1)
    edges = profile["boxes"]["sides"]["edges"]
    assert (edges[0], edges[-1]) == pytest.approx((1, (48 * 32) ** 0.5))
    (rare,) = findings(dataset, ["boxes"])
    assert "few boxes to train on for `cat` (1), `no` (1), `zebra` (1)" in rare.message


def test_rows_are_found_by_the_class_of_any_box(zoo):
    dataset = Dataset.load(zoo)
    for split, offset, rows, total in [(None, 0, [0, 3], 2), (None, 1, [3], 2), ("validation", 0, [3], 1)]:
        found = find_rows(dataset, split, ("boxes", "cat"), offset, 10)
        assert (found[0].tolist(), found[1]) == (rows, total)
    assert rows_to_json(dataset, [1, 2], images=False) == [
        {"image": {"row": 1}, "boxes": []},
        {"image": {"row": 2, "size": (48, 32)}, "boxes": [{"label": "no", "box": [7, 7, 8, 8]}]},
    ]


def test_keys_go_by_the_names_of_classes_and_not_by_order(read):
    first = SHOWN[0]
    others = [first.boxes[::-1], first.boxes[:1], [("cat", *box[1:]) for box in first.boxes], []]
    shown = [first._replace(stem=str(n), boxes=boxes) for n, boxes in enumerate(others)]
    same, *different = cell_keys(read(zipped(as_voc(shown)))["boxes"]).tolist()
    assert same == cell_keys(read(zipped(as_yolo(SHOWN)))["boxes"])[0]
    assert len({same, *different}) == 4


def test_classes_are_merged_and_renamed_also_in_later_rows(folders, zoo, read):
    renamed = folders.build(Retyped(zoo, ImportOptions(classes={"boxes": {"no": "cat", "zebra": "ass"}})))
    more = [Shown("train", "new", [("zebra", 1, 1, 5, 5), ("CAT", 2, 2, 6, 6)], content=png(9, 32, 48))]
    grown = Dataset.load(folders.add(renamed, zipped(as_voc(more))))
    assert grown["boxes"].labels == ("ass", "cat")
    assert boxes_of(grown)[2:4] == [[("cat", 7, 7, 8, 8)], [("ass", 1, 1, 5, 5), ("cat", 2, 2, 6, 6)]]
    assert read(zipped(as_voc([*SHOWN, *more])))["boxes"].labels == ("cat", "no", "zebra")


@pytest.mark.parametrize("written", [as_voc, as_yolo, as_csv])
def test_adding_rows_gives_what_an_import_of_all_would(folders, written):
    start = folders.new(zipped(as_coco([SHOWN[0], SHOWN[3]])))
    grown = Dataset.load(folders.add(start, zipped(written(SHOWN))))
    assert grown.splits == {"train": 3, "validation": 1, "test": 1}
    assert (grown["boxes"].labels, boxes_of(grown)) == (("cat", "no", "zebra"), [x.boxes for x in SHOWN])
    assert "already has 2 of the 5" in folders.warnings[0]


def test_rows_are_added_as_json(folders, zoo):
    image = {"base64": base64.b64encode(png(9, 32, 48)).decode()}
    boxes = [{"label": "ant", "box": [1, 2, 3, 4]}, {"label": "cat", "box": [0, 0, 9, 9], "ignored": True}]
    grown = Dataset.load(folders.add(zoo, rows=[{"image": image, "boxes": boxes}]))
    assert rows_to_json(grown, [3]) == [{"image": image, "boxes": boxes}]
    assert boxes_of(grown)[0] == SHOWN[0].boxes
    with pytest.raises(Refusal, match=r"`boxes` in `rows\[0\]` must be a list"):
        folders.add(zoo, rows=[{"image": image, "boxes": [[1, 2, 3, 4]]}])
