"""Scores boxes with pycocotools."""

import io
from contextlib import redirect_stdout

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def coco_scores(rows):
    """Each row has `actual_boxes` and `predicted_boxes`, as an evaluation lists them."""
    labels = sorted({box["label"] for row in rows for box in row["actual_boxes"] + row["predicted_boxes"]})

    def annotations(key):
        pairs = ((image, box) for image, row in enumerate(rows) for box in row[key])
        for number, (image, box) in enumerate(pairs, 1):
            x0, y0, x1, y1 = box["box"]
            yield {
                "id": number,
                "image_id": image,
                "category_id": labels.index(box["label"]),
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": (x1 - x0) * (y1 - y0),
                "iscrowd": int(box.get("outcome") == "ignored"),
                "score": box.get("score"),
            }

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(rows))],
        "categories": [{"id": number} for number in range(len(labels))],
        "annotations": list(annotations("actual_boxes")),
    }
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(list(annotations("predicted_boxes"))), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {"map50": evaluation.stats[1], "map": evaluation.stats[0]}


def evaluated_rows(api, evaluation, **query):
    """All of an evaluation's rows, in the dataset's order."""
    path, rows = f"/evaluations/{evaluation['id']}/rows", []
    while page := api.get(path, order="dataset", offset=len(rows), limit=100, **query)["items"]:
        rows += page
    return rows
