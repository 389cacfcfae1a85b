"""Boxes in each format, laid out as their makers publish them."""

import json

import numpy as np
import pytest
from PIL import Image

from app.data.boxes import boxes_at, ignored_at, size_at
from app.data.images import image_at
from app.errors import Refusal
from tests.support.boxes import (
    NAMES,
    Shown,
    as_coco,
    as_csv,
    as_voc,
    as_yolo,
    boxes_of,
    by_split,
    coco_json,
    csv_text,
    images,
    scenes,
    voc_xml,
    yolo_text,
)
from tests.support.images import png, saved, square_mask, zipped

SHOWN = scenes()
GROUPS = by_split(SHOWN).items()
FORMATS = [as_voc, as_coco, as_yolo, as_csv]
FLAT = images(SHOWN, "images/{stem}.png")


def labels(pattern, shown=SHOWN):
    return {pattern.format(split=x.split, stem=x.stem): yolo_text(x) for x in shown if x.boxes}


def listed(pattern, line):
    return {pattern.format(split): "\r\n".join(images(own, line)) for split, own in GROUPS}


def said(dataset):
    return " ".join(dataset.warnings)


NUMBERED = [x._replace(stem=str(n)) for _, own in GROUPS for n, x in enumerate(own)]
LAYOUTS = {each.__name__: each(SHOWN) for each in FORMATS} | {
    "each split numbers its images, as COCO": as_coco(NUMBERED),
    "each split numbers its images, as YOLO": as_yolo(NUMBERED),
    "each split numbers its images, as CSV": as_csv(NUMBERED),
    "COCO with its other tasks": as_coco(SHOWN)
    | {"annotations/person_keypoints_val2017.json": coco_json([SHOWN[3]._replace(boxes=SHOWN[0].boxes)])},
    "COCO over one folder": FLAT | {f"{split}.json": coco_json(own) for split, own in GROUPS},
    "COCO in one file": images(SHOWN, "my-test/{split}/{stem}.png")
    | {"my-test/all.json": coco_json(SHOWN).encode("utf-16")},
    "COCO with Windows' paths": images(NUMBERED, "{split}/{stem}.png")
    | {"all.json": coco_json(NUMBERED, "{split}\\{stem}.png")},
    "Roboflow's COCO": images(SHOWN, "{split}/{stem}.png")
    | {f"{split}/_annotations.coco.json": coco_json(own) for split, own in GROUPS}
    | {"README.roboflow.txt": "Exported"},
    "CVAT's COCO": images(SHOWN, "images/{split}/{stem}.png")
    | {f"annotations/instances_{x.title()}.json": coco_json(own, segmentation=[]) for x, own in GROUPS},
    "Roboflow's YOLO": images(SHOWN, "{split}/images/{stem}.png")
    | labels("{split}/labels/{stem}.txt")
    | {"data.yaml": f"train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: {NAMES}"},
    "YOLO with folders that only its YAML explains": {
        f"images/{'aaabc'[n]}/{each.stem}.png": each.content for n, each in enumerate(SHOWN)
    }
    | {f"labels/{'aaabc'[n]}/{each.stem}.txt": yolo_text(each) for n, each in enumerate(SHOWN)}
    | {"z.yml": f"train: [/content/images/a]\nval: C:\\x\\images\\b\ntest: images/c/\nnames: {NAMES}"},
    "YOLO with lists": FLAT
    | labels("labels/{stem}.txt")
    | {
        f"{name}.txt": text
        for name, text in zip("abc", listed("{}", "./images/{stem}.png").values(), strict=True)
    }
    | {"data.yaml": f"train: a.txt\nval: b.txt\ntest: c.txt\nnames: {NAMES}"},
    "CVAT's YOLO": images(SHOWN, "obj_data/{stem}.png")
    | labels("obj_data/{stem}.txt")
    | listed("{}.txt", "data/obj_data/{stem}.png")
    | {"obj.names": "\n".join(NAMES), "obj.data": "classes = 4"},
    "LabelImg's YOLO, with another order in each folder": images(SHOWN, "{split}/{stem}.png")
    | labels("{split}/{stem}.txt")
    | {f"{split}/classes.txt": "\r\n".join(NAMES).encode("utf-8-sig") for split in ("train", "test")}
    | {"val/classes.txt": "cat", "val/im3.txt": yolo_text(SHOWN[3], ["cat"])},
    "LabelImg's VOC, with stale names": images(SHOWN, "{split}/{stem}.png")
    | {f"{x.split}/{x.stem}.xml": voc_xml(x._replace(size=(0, 0)), "im0.png") for x in SHOWN if x.boxes},
    "VOC named only inside": images(SHOWN, "{split}/{stem}.png")
    | {f"{x.split}/{n}.xml": voc_xml(x) for n, x in enumerate(SHOWN)},
    "a table of all beside those of the splits": FLAT
    | {f"data/{split}_labels.csv": csv_text(own) for split, own in [*GROUPS, ("all", SHOWN)]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_dataset(read, layout):
    dataset = read(zipped(LAYOUTS[layout]))
    assert (dataset.names, dataset.splits) == (["image", "boxes"], {"train": 3, "validation": 1, "test": 1})
    assert dataset["boxes"].labels == ("cat", "no", "zebra")
    assert boxes_of(dataset) == [each.boxes for each in SHOWN]
    assert [dataset["image"].content(row) for row in range(5)] == [each.content for each in SHOWN]
    assert dataset["boxes"].blob.tobytes() == read(zipped(as_voc(SHOWN)))["boxes"].blob.tobytes()
    assert dataset["boxes"].missing_count == 0


def test_label_studio_s_export_and_loose_files(read):
    text = coco_json(SHOWN, "../../label-studio/media/upload/3/{stem}.png")
    for files in ([zipped(FLAT | {"result.json": text})], [zipped(FLAT), ("result.json", text)]):
        dataset = read(*files)
        assert (dataset.splits, boxes_of(dataset)) == ({}, [each.boxes for each in SHOWN])
    assert boxes_of(read(("im0.png", SHOWN[0].content), ("im0.xml", voc_xml(SHOWN[0])))) == [SHOWN[0].boxes]


@pytest.mark.parametrize(
    "text",
    [
        "image,label,x_min,y_min,x_max,y_max\nim0.png,a,2,4,12.5,24\nim0.png,b,1,1,2,2",
        "Image ID;Class;X1;Y1;X2;Y2\nim0;a;2;4;12,5;24\nim0;b;1;1;2;2",
        "file\tx\ty\twidth\theight\tcategory\nim0.png\t2\t4\t10.5\t20\ta\nim0.png\t1\t1\t1\t1\tb",
        "image,label,cx,cy,w,h\nim0.png,a,7.25,14,10.5,20\nim0.png,b,1.5,1.5,1,1",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "a,2,4,10.5,20,im0.png,48,32\nb,1,1,1,1,im0.png,48,32",
        'image_id,width,height,bbox,class\nim0,48,32,"[2, 4, 10.5, 20]",a\nim0,48,32,"[1, 1, 1, 1]",b',
        "ImageID,LabelName,XMin,XMax,YMin,YMax\nim0,a,0.041667,0.260417,0.125,0.75\n"
        "im0,b,0.020833,0.041667,0.03125,0.0625",
    ],
)
def test_a_table_s_spellings(read, text):
    dataset = read(zipped(FLAT), text)
    assert boxes_of(dataset) == [[("a", 2, 4, 12.5, 24), ("b", 1, 1, 2, 2)], [], [], [], []]
    assert "4 images, taken to show no objects" in said(dataset)


def test_yolo_s_polygons_confidences_and_keypoints(read):
    files = {"a.png": SHOWN[0].content, "a.txt": "1 0.25 0.5 0.75 0.25 0.5 1\n\n0 0.5 0.5 0.5 0.5 0.98\n"}
    dataset = read(zipped(files))
    assert boxes_of(dataset) == [[("1", 12, 8, 36, 32), ("0", 12, 8, 36, 24)]]
    assert "they are numbers" in said(dataset)
    files |= {
        "a.txt": "0 0.5 0.5 0.5 0.5 0.1 0.1 2 0.2 0.2 2",
        "data.yaml": "kpt_shape: [2, 3]\nnames: [007]",
    }
    assert boxes_of(read(zipped(files))) == [[("007", 12, 8, 36, 24)]]


def test_paths_in_the_yaml_stay_within_the_upload(read, tmp_path):
    (tmp_path / "held.txt").write_text("images/train/im0.png")
    files = as_yolo(SHOWN[:3])
    files["data.yaml"] = (
        f"train: images/train\nval: {tmp_path}/held.txt\ntest: ../test/images\nnames: {NAMES}"
    )
    dataset = read(zipped(files))
    assert (len(dataset), dataset.splits) == (3, {})
    files["data.yaml"] = f"train: images/train\nval: images/train\nnames: {NAMES}"
    dataset = read(zipped(files))
    assert (len(dataset), dataset.splits) == (3, {})


def test_crowds_and_difficult_objects_are_kept_apart(read):
    for name, text in {
        "im0.xml": voc_xml(SHOWN[0], extra="<difficult>1</difficult>"),
        "a.json": coco_json(SHOWN[:1], iscrowd=1),
    }.items():
        column = read(zipped({"im0.png": SHOWN[0].content, name: text}))["boxes"]
        assert boxes_at(column, 0).shape == (0, 5)
        assert ignored_at(column, 0).tolist() == [[1, 2, 11, 22, 1], [20.5, 0, 48, 32, 0]]


@pytest.mark.parametrize("written", FORMATS)
def test_flat_boxes_are_counted_and_missing_images_named(read, written):
    odd = [("cat", 5, 5, 5, 9), ("cat", 50, 5, 60, 9), ("cat", 40, 5, 60, 9)]
    first, *rest = SHOWN if written == as_voc else NUMBERED
    files = written([first._replace(boxes=odd), *rest])
    del files[next(name for name, content in files.items() if content == SHOWN[3].content)]
    dataset = read(zipped(files))
    assert boxes_of(dataset) == [[("cat", 40, 5, 48, 9)], [], SHOWN[2].boxes, SHOWN[4].boxes]
    assert "Left out 2 boxes with no area" in said(dataset)
    assert "Cut 1 box " in said(dataset)
    assert "1 missing image: `" in said(dataset)


@pytest.mark.parametrize("written", FORMATS[1:])
def test_test_images_that_nobody_labelled_are_no_examples(read, written):
    folder = {as_coco: "test2017", as_yolo: "images/test", as_csv: "test"}[written]
    dataset = read(zipped(written(SHOWN[:4]) | {f"{folder}/im4.png": SHOWN[4].content}))
    assert (dataset.splits["test"], dataset["boxes"].present().tolist()) == (1, [True] * 4 + [False])


def turned(orientation, form="JPEG"):
    """An image whose stored pixels have a white patch in their box."""
    pixels = np.zeros((32, 48), np.uint8)
    pixels[8:16, 16:40] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(pixels, form, exif=exif)
    return Shown("train", f"im{orientation}", [("cat", 16, 8, 40, 16)], content=content)


def patches(dataset):
    found = (image_at(dataset["image"], row).point(lambda x: 255 * (x > 127)) for row in range(len(dataset)))
    return [[("cat", *each.getbbox())] for each in found]


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
@pytest.mark.parametrize("written", FORMATS)
def test_boxes_follow_exif_rotation(read, written, form):
    shown = [turned(orientation, form) for orientation in range(1, 9)]
    # YOLO states no size, so nothing tells.
    dataset = read(zipped(written(shown)), box_frame="stored" if written == as_yolo else None)
    expected = patches(dataset)
    assert boxes_of(dataset) == expected
    sizes = [size_at(dataset["boxes"], row) for row in range(8)]
    assert sizes == [(48, 32)] * 4 + [(32, 48)] * 4
    upright = [
        x._replace(boxes=boxes, size=size) for x, boxes, size in zip(shown, expected, sizes, strict=True)
    ]
    dataset = read(zipped(written(upright)))
    assert boxes_of(dataset) == expected
    assert ("`box_frame`" in said(dataset)) == (written == as_yolo)


def test_a_box_that_fits_only_the_stored_pixels_tells_and_a_wrong_size_is_named(read):
    dataset = read(zipped(as_voc([turned(6)._replace(size=(480, 320))])))
    assert boxes_of(dataset) == patches(dataset)
    assert "The stated size is wrong for 1 image" in said(dataset)


BOMB = "a: &a [x, x]\n" + "".join(f"{'a' * n}a: &{'a' * n}a [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 40))
ENTITY = '<!DOCTYPE a [<!ENTITY e "cat">]>' + voc_xml(SHOWN[0]).replace("cat", "&e;")


@pytest.mark.parametrize(
    ("written", "name", "text", "cause"),
    [
        (as_yolo, "data.yaml", BOMB + "names: *aa", "alias"),
        (as_yolo, "data.yaml", "names: !!python/name:str", "cannot be read as YAML"),
        (as_yolo, "data.yaml", "names: " + "[" * 900, "cannot be read as YAML"),
        (as_yolo, "data.yaml", "names: 3", "must be a list of classes"),
        (
            as_yolo,
            "labels/val/im3.txt",
            "9 0.5 0.5 0.1 0.1",
            "Line 1 of `labels/val/im3.txt` has the class 9",
        ),
        (as_yolo, "labels/val/im3.txt", "0 20 10 5 5", "shares from 0 to 1"),
        (as_yolo, "labels/val/im3.txt", "0 0.5 nan 0.1 0.1", "must be a class's number"),
        (as_voc, "VOC/Annotations/im0.xml", ENTITY, "declares XML entities"),
        (as_voc, "VOC/Annotations/im0.xml", voc_xml(SHOWN[0])[:-9], "im0.xml` is not valid XML"),
        (as_voc, "VOC/Annotations/im0.xml", voc_xml(SHOWN[0]).replace(">11<", "><"), "needs a `bndbox`"),
        (as_coco, "annotations/instances_val2017.json", coco_json(SHOWN[3:4])[:-5], "not valid JSON"),
        (as_coco, "annotations/instances_val2017.json", coco_json(SHOWN[3:4], category_id=1), "not among"),
        (as_coco, "annotations/instances_val2017.json", coco_json(SHOWN[3:4], bbox=[1]), "four numbers"),
        (as_csv, "val/_annotations.csv", csv_text(SHOWN[3:4]).replace(",17", ","), "line 2 of `val/"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_bad_files_are_refused_by_name(read, written, name, text, cause):
    file = zipped(written(SHOWN) | {name: text})
    with pytest.raises(Refusal, match=cause) as refusal:
        read(file)
    if "`skip_broken`" in str(refusal.value):
        assert len(read(file, skip_broken=True)) == 4


def test_masks_stay_masks_until_boxes_are_asked_for(read):
    masks = {f"VOC/SegmentationClass/{x.stem}.png": saved(square_mask(1, 32, 48)) for x in SHOWN}
    file = zipped(as_voc(SHOWN) | masks)
    dataset = read(file)
    assert dataset.names == ["image", "mask"]
    assert "set `boxes` to `voc`" in said(dataset)
    for options in ({"boxes": "voc"}, {"masks": "none"}):
        assert boxes_of(read(file, **options)) == [each.boxes for each in SHOWN]
    with pytest.raises(Refusal, match="no images have boxes in that format"):
        read(file, boxes="coco")


def test_class_folders_keep_their_label(read):
    files = {"sick/im0.png": SHOWN[0].content, "sick/im0.xml": voc_xml(SHOWN[0]), "well/b.png": png(1)}
    dataset = read(zipped(files))
    assert (dataset["label"].texts([0, 1]), boxes_of(dataset)) == (["sick", "well"], [SHOWN[0].boxes, []])
    assert read(zipped(files), boxes="none").names == ["image", "label"]


@pytest.mark.parametrize(
    "text",
    [
        "image,xmin,ymin,xmax,ymax\nim0.png,1,2,3,4\nim1.png,2,3,4,5",
        "image,x,y,width,height,label\nim0.png,1,2,48,32,a\nim1.png,2,3,48,32,b",
        "image,x1,y1,x2,y2,class,age\nim0.png,1,2,3,4,a,7\nim1.png,2,3,4,5,b,8",
    ],
)
def test_a_table_with_a_row_for_each_image_stays_a_table(read, text):
    assert read(zipped(FLAT), text).names == text.split("\n")[0].split(",")


def test_other_files_beside_images_are_no_boxes(read):
    assert read(zipped(as_voc(SHOWN)), "image,age\nim0.png,3\nim1.png,4").names == ["image", "age"]
    assert "xmin" in read(zipped(FLAT), csv_text(SHOWN), types={"class": "category"}).names
    for suffix, text in {"txt": "1 20 30 40 50", "xml": "<a/>", "json": json.dumps({"bbox": 1})}.items():
        notes = {f"images/{each.stem}.{suffix}": text for each in SHOWN}
        assert read(zipped(FLAT | notes | {"labels.csv": "file,age\nim0,3\nim1,4"})).names == ["file", "age"]


@pytest.mark.parametrize("written", FORMATS[:3])
def test_a_prediction_takes_only_the_images(read, written):
    dataset = read(zipped(written(SHOWN)), keep_order=True)
    assert (dataset.names, len(dataset)) == (["image"], 5)


def test_boxes_without_their_images_are_refused(read):
    with pytest.raises(Refusal, match="No image is named by the boxes"):
        read(zipped({"b.png": png(0), "a.json": coco_json(SHOWN)}))


@pytest.mark.parametrize("write", [as_voc, as_coco, as_yolo])
def test_boxes_without_their_images_are_refused_as_such(read, write):
    with pytest.raises(Refusal, match="hold boxes, but the upload has no images"):
        read(zipped({name: content for name, content in write(SHOWN).items() if not name.endswith(".png")}))


def test_copies_with_the_boxes_drawn_on_are_no_images_without_objects(read):
    drawn = {f"VOC/AnnotationsVisualization/drawn{n}.png": png(20 + n) for n in range(3)}
    files = {name: content for name, content in as_voc(SHOWN).items() if "ImageSets" not in name}
    dataset = read(zipped(files | drawn | {"VOC/backgrounds/sky.png": png(9)}))
    assert len(dataset) == len(SHOWN) + 1 and "Left out 3 images in folders of a tool" in said(dataset)
