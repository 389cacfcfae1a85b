"""How near `onnx-raw` comes to the server on photographs: `python -m benchmarks.raw_images PHOTOS.zip`.

A network is trained on the zip, which has a folder for each class. Some of its images are then predicted as
they are, and as JPEGs and PNGs of other sizes. The clock is the CPU's, on one thread.
"""

import argparse
import io
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image

from benchmarks.serving import served
from tests.app.exporting.raw_files import RawFile
from tests.app.exporting.raw_parts import as_cell, outputs_of
from tests.support.client import Client, until
from tests.support.images import saved

MAX_DIFFERENCE = 0.02
SIZES = [(17, 23), (451, 300), (1001, 1503), (2500, 180), (97, 1900), (4032, 3024)]


def photographs(archive: Path, count: int) -> Iterator[bytes]:
    with zipfile.ZipFile(archive) as opened:
        names = [name for name in opened.namelist() if name.lower().endswith((".jpg", ".jpeg", ".png"))]
        files = [opened.read(name) for name in names[:: max(1, len(names) // count)]]
    yield from files
    for number, size in enumerate(SIZES * 2):
        image = Image.open(io.BytesIO(files[number % len(files)])).convert("RGB").resize(size)
        yield saved(image, "JPEG") if number < len(SIZES) else saved(image, compress_level=1)


def compare(api: Client, name: str, ref: Any, files: list[bytes]) -> bool:
    """Prints a row of the table, and returns whether the file agrees with the server."""
    raw, differences, same, seconds = RawFile(api.download(ref, format="onnx-raw")), [], 0, []
    (port,), classes = raw.signature["inputs"], raw.signature["outputs"][0]["classes"]
    for content in files:
        (expected,) = api.predict(ref, rows=[{port["name"]: as_cell(content)}])["predictions"]
        pixels, start = np.asarray(Image.open(io.BytesIO(content)).convert("RGB")), time.process_time()
        found = outputs_of(raw, **{port["name"]: pixels})
        seconds.append(time.process_time() - start)
        shares = dict(zip(classes, found["probabilities"][0], strict=True))
        differences += [abs(shares[label] - share) for label, share in expected["probabilities"].items()]
        same += found["label"][0] == expected["label"]
    times = f"{np.median(seconds) * 1000:.0f} | {max(seconds) * 1000:.0f}"
    print(f"| {name} | {same} of {len(files)} | {max(differences):.1e} | {times} |")
    return bool(same == len(files) and max(differences) <= MAX_DIFFERENCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("others", type=Path, nargs="*", help="More images to predict.")
    parser.add_argument("--count", type=int, default=30, help="How many of the zip's images are predicted.")
    parser.add_argument("--backbone", help="One to check too, as it comes, such as resnet18.a1_in1k.")
    asked = parser.parse_args()
    files = [*photographs(asked.archive, asked.count), *map(Path.read_bytes, asked.others)]
    with served(env={"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": HF_HUB_CACHE}) as (_, api):
        dataset = api.dataset(asked.archive)
        suggested = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "label"})
        job = suggested["job"] | {"model_id": api.model(suggested["graph"])["id"], "device": "cpu"}
        refs = {"From scratch": api.finish(api.create("/jobs", job), seconds=1800)["last_checkpoint_id"]}
        if asked.backbone:
            path = f"/backbones/{asked.backbone}"
            api.http.post(f"{path}/fetch").raise_for_status()
            until(lambda: api.get(path)["status"] != "fetching", "the backbone", 1800)
            refs[asked.backbone] = api.get(path)["checkpoint_id"]
        print("| Model | Same label | Largest difference | Median, ms | Longest, ms |\n|---|---|---|---|---|")
        agree = [compare(api, name, ref, files) for name, ref in refs.items()]
    if not all(agree):
        raise SystemExit(f"The labels must be the same, and the probabilities within {MAX_DIFFERENCE}.")


if __name__ == "__main__":
    main()
