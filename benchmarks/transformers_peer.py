"""The peers' side of `transformers_speed`. Each comparison runs in a process of its own."""

import io
import os
import random
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

from benchmarks.cpu.memory import peak_bytes
from engine.kernels.dtypes import Array

TEXTS_PER_BATCH = 64
IMAGES_PER_BATCH = 4
WARM_UP_STEPS = 3

Run = Callable[[Mapping[str, Array]], Array]
Timed = dict[str, tuple[float, Array]]
"""Holds the seconds and the embeddings, by peer."""


class Pooled(torch.nn.Module):
    """Gives the mean over a text's tokens, or an image's class token joined with the mean of its patches."""

    def __init__(self, folder: Path, threads: int, **config: Any) -> None:
        super().__init__()
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self.encoder = transformers.AutoModel.from_pretrained(folder, **config)
        self.encoder.pooler = None

    def forward(self, values: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if mask is None:
            tokens = self.encoder(values).last_hidden_state
            return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        tokens = self.encoder(values, attention_mask=mask).last_hidden_state
        mean: torch.Tensor = (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return mean


def _tokenizer(folder: Path, length: int) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    return tokenizer


def _by_length(tokenizer: Tokenizer, texts: Sequence[str], size: int) -> list[tuple[Array, dict[str, Array]]]:
    """Returns each batch's rows and inputs. The texts are sorted, so that hardly any position is padding."""
    ids = [each.ids for each in tokenizer.encode_batch_fast(texts)]
    lengths = np.array([len(each) for each in ids])
    batches = []
    for rows in np.split(np.argsort(lengths, kind="stable"), range(size, len(ids), size)):
        mask = np.arange(lengths[rows].max()) < lengths[rows, None]
        values = np.zeros(mask.shape, np.int64)
        values[mask] = np.concatenate([ids[row] for row in rows])
        batches.append((rows, {"values": values, "mask": mask.astype(np.int64)}))
    return batches


def fine_tune(
    folder: Path, texts: list[str], labels: list[str], length: int, job: Mapping[str, Any], threads: int
) -> tuple[float, int]:
    """Returns the seconds of a warm epoch, and the most memory that the process has held."""
    dropout = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), job["args"]["dropout"])
    body = Pooled(folder, threads, **dropout).train()
    body.encoder.embeddings.requires_grad_(False)
    classes, codes = np.unique(labels, return_inverse=True)
    head = torch.nn.Linear(body.encoder.config.hidden_size, len(classes))
    learnt = [each for each in (*body.parameters(), *head.parameters()) if each.requires_grad]
    optimizer = torch.optim.AdamW(learnt, job["optimizer"]["lr"], fused=True)
    batches = _by_length(_tokenizer(folder, length), texts, job["batch_size"])
    random.Random(0).shuffle(batches)
    for some in (batches[:WARM_UP_STEPS], batches):
        start = time.perf_counter()
        for rows, inputs in some:
            scores = head(body(*map(torch.from_numpy, inputs.values())))
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(scores, torch.from_numpy(codes[rows])))
            optimizer.step()
    return time.perf_counter() - start, peak_bytes(os.getpid())


def embed_texts(folder: Path, texts: list[str], length: int, threads: int) -> Timed:
    batches_of = partial(_by_length, _tokenizer(folder, length), size=TEXTS_PER_BATCH)

    def embed(run: Run, texts: Sequence[str]) -> Array:
        rows, batches = zip(*batches_of(texts), strict=True)
        return np.concatenate([run(inputs) for inputs in batches])[np.argsort(np.concatenate(rows))]

    return _race(folder, threads, batches_of(texts)[-1][1], embed, texts, TEXTS_PER_BATCH)


def embed_images(folder: Path, files: list[bytes], threads: int) -> Timed:
    processor = transformers.BitImageProcessorPil.from_pretrained(folder)

    def pixels(file: bytes) -> Array:
        return np.asarray(processor(Image.open(io.BytesIO(file)).convert("RGB"))["pixel_values"][0])

    def embed(run: Run, files: Sequence[bytes]) -> Array:
        with ThreadPoolExecutor(threads) as pool:
            images = np.stack(list(pool.map(pixels, files)))
        batches = np.split(images, range(IMAGES_PER_BATCH, len(files), IMAGES_PER_BATCH))
        return np.concatenate([run({"values": batch}) for batch in batches])

    sample = {"values": np.stack([pixels(files[0])] * 2)}
    return _race(folder, threads, sample, embed, files, IMAGES_PER_BATCH)


def _race(
    folder: Path,
    threads: int,
    sample: Mapping[str, Array],
    embed: Callable[[Run, Sequence[Any]], Array],
    items: Sequence[Any],
    warm_up: int,
) -> Timed:
    model = Pooled(folder, threads).eval()

    def by_torch(inputs: Mapping[str, Array]) -> Array:
        with torch.inference_mode():
            return np.asarray(model(*map(torch.from_numpy, inputs.values())))

    timed = {}
    for name, run in {"transformers": by_torch, "onnxruntime": _onnx_run(folder, threads, sample)}.items():
        embed(run, items[:warm_up])
        start = time.perf_counter()
        embeddings = embed(run, items)
        timed[name] = time.perf_counter() - start, embeddings
    return timed


def _onnx_run(folder: Path, threads: int, sample: Mapping[str, Array]) -> Run:
    """Exports the model with plain attention, which onnxruntime's default optimisations work best on."""
    model, options = Pooled(folder, threads, attn_implementation="eager").eval(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    axes = {0: "rows", 1: "length"} if "mask" in sample else {0: "rows"}
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(map(torch.from_numpy, sample.values())),
            path := Path(scratch, "model.onnx"),
            input_names=list(sample),
            dynamic_axes=dict.fromkeys(sample, axes),
            opset_version=17,
            dynamo=False,
        )
        session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)[0]
