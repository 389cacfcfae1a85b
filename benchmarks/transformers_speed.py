"""Pretrained transformers against their peers: `python -m benchmarks.transformers_speed TEXTS IMAGES`.

TEXTS is a CSV file with a text in its first column and a class in its last. IMAGES is a zip of photographs.
Our side is a real server, timed by its client. All sides start from raw texts and image files, and are warm.
"""

import argparse
import csv
import io
import multiprocessing
import random
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.constants import HF_HUB_CACHE, HF_HUB_OFFLINE

from app.learning.features.text import MAX_FITTED_LENGTH
from app.pretrained.backbones import BACKBONES
from benchmarks import transformers_peer as peer
from benchmarks.cpu.memory import peak_bytes
from benchmarks.serving import served
from engine.backends.cores import core_count
from tests.support.client import Client
from tests.support.hub import fetched

T = TypeVar("T")

TEXT_MODEL, IMAGE_MODEL = "all-MiniLM-L6-v2", "dinov2-small"
PARTS = ("fine-tuning", "texts", "images")
TRAINED_LENGTH = 64
JOB = {"batch_size": 32, "optimizer": {"type": "AdamW", "lr": 1e-4}, "args": {"dropout": 0.1}}


def in_a_child(work: Callable[..., T], model: str, *arguments: Any) -> T:
    """Runs a peer on a backbone's files, with no other's memory or threads in its process."""
    paths = [hf_hub_download(BACKBONES[model].repository, name) for name in BACKBONES[model].files]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, Path(paths[0]).parent, *arguments, core_count()).result()


def csv_file(**columns: list[str]) -> tuple[str, bytes]:
    csv.writer(text := io.StringIO()).writerows([columns, *zip(*columns.values(), strict=True)])
    return "texts.csv", text.getvalue().encode()


def fine_tuning(api: Client, texts: list[str], labels: list[str]) -> list[str]:
    """Compares an epoch of all but the embeddings, and the memory of the process that trains."""
    backbone = fetched(api, TEXT_MODEL)
    layers = [each | {"frozen": each["name"] == "embeddings"} for each in backbone["graph"]["layers"]]
    model = api.model(backbone["graph"] | {"layers": layers})
    data = {"validation": 0, "preprocess": {"text": {"length": TRAINED_LENGTH}}}
    dataset, start = api.dataset(csv_file(text=texts, label=labels)), backbone["job"]["init_from"]
    job, memory = api.submit(model, dataset, "label", data, epochs=2, device="cpu", init_from=start, **JOB), 0
    while (now := api.get(f"/jobs/{job['id']}"))["status"] in ("queued", "running"):
        with suppress(OSError, ValueError):  # The worker may have just ended.
            memory = max(memory, peak_bytes(now["worker_pid"]))
        time.sleep(0.3)
    first, ours = (each["seconds"] for each in api.get(f"/jobs/{api.finish(job)['id']}/metrics")["epochs"])
    theirs, their_memory = in_a_child(peer.fine_tune, TEXT_MODEL, texts, labels, TRAINED_LENGTH, JOB)
    return [
        f"Fine-tuning MiniLM, an epoch of {len(texts):,} texts",
        f"{ours:.1f} s ({first:.1f} s), {memory >> 20:,} MB",
        f"{theirs:.1f} s, {their_memory >> 20:,} MB",
        "",
        f"{theirs / ours:.2f}×",
        "",
    ]


def embedding(api: Client, title: str, model: str, file: tuple[str, bytes], peers: peer.Timed) -> list[str]:
    path, seconds = f"/checkpoints/{fetched(api, model)['checkpoint_id']}/embed", []
    for _ in range(2):
        start = time.perf_counter()
        reply = api.http.post(path, files={"file": file}, data={"format": "npy"}, timeout=600)
        ours = np.load(io.BytesIO(reply.raise_for_status().content))
        seconds.append(time.perf_counter() - start)
    error = max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for _, theirs in peers.values())
    return [
        title,
        f"{seconds[1]:.1f} s ({seconds[0]:.1f} s)",
        *(f"{each:.1f} s" for each, _ in peers.values()),
        f"{min(each for each, _ in peers.values()) / seconds[1]:.2f}×",
        f"{error:.0e}",
    ]


def of_texts(api: Client, texts: list[str]) -> list[str]:
    peers = in_a_child(peer.embed_texts, TEXT_MODEL, texts, MAX_FITTED_LENGTH)
    return embedding(
        api, f"Embedding {len(texts):,} texts with MiniLM", TEXT_MODEL, csv_file(text=texts), peers
    )


def of_images(api: Client, path: Path, count: int) -> list[str]:
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(packed := io.BytesIO(), "w") as chosen:
        names = [name for name in source.namelist() if name.lower().endswith((".jpg", ".jpeg", ".png"))]
        files = [source.read(name) for name in names[:count]]
        for number, file in enumerate(files):
            chosen.writestr(f"{number:06}{Path(names[number]).suffix}", file)
    peers, title = (
        in_a_child(peer.embed_images, IMAGE_MODEL, files),
        f"Embedding {len(files):,} images with DINOv2",
    )
    return embedding(api, title, IMAGE_MODEL, ("images.zip", packed.getvalue()), peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--rows", type=int, default=3200, help="how many of the texts to draw")
    parser.add_argument("--photographs", type=int, default=96, help="how many of the images to take")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    with options.texts.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    rows = random.Random(0).sample(rows, min(options.rows, len(rows)))
    texts, labels = [row[0] for row in rows], [row[-1] for row in rows]
    print("| Work | Layersmith (the first time) | transformers | onnxruntime | Speed-up | Difference |")
    print("|---" * 6 + "|")
    with served(env={"HF_HUB_OFFLINE": str(int(HF_HUB_OFFLINE)), "HF_HUB_CACHE": HF_HUB_CACHE}) as (_, api):
        parts = {
            "fine-tuning": lambda: fine_tuning(api, texts, labels),
            "texts": lambda: of_texts(api, texts),
            "images": lambda: of_images(api, options.images, options.photographs),
        }
        for name in options.only:
            print(f"| {' | '.join(parts[name]())} |", flush=True)


if __name__ == "__main__":
    main()
