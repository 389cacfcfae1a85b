"""Text in length buckets against padded text: `python -m benchmarks.length_buckets TRAIN.csv TEST.csv`.

Each file has a header, then a text and its class on every line, as banking77 has. Both ways train the same
template from the same weights, and take turns epoch by epoch. Compiling is timed apart from the steps.
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from app.learning.features.text import fitting_length
from app.learning.features.tokenizer import FIRST_TOKEN_ID, PADDING, Tokenizer
from engine.checks.training import build
from engine.document.binding import Binding
from engine.document.catalogue import templates
from engine.train import Examples, Predictor, Trainer, make_loss, make_optimizer, make_schedule


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows], [row[1] for row in rows]


def encoded(train: Path, test: Path) -> tuple[Examples, Examples, Binding]:
    """Returns both files as a job would encode them, and the sizes that a template needs."""
    texts, labels = read(train)
    tokenizer, classes = Tokenizer.fit("subwords", texts), sorted(set(labels))
    length = fitting_length([len(tokenizer.encode(text)) for text in texts])

    def examples(texts: list[str], labels: list[str]) -> Examples:
        tokens = [(tokenizer.encode(text, length) + [PADDING] * length)[:length] for text in texts]
        return Examples({"tokens": np.array(tokens)}, {"head": np.array(list(map(classes.index, labels)))})

    vocabularies = {"tokens": FIRST_TOKEN_ID + len(tokenizer.pieces)}
    binding = Binding({"tokens": (length,)}, {"head": len(classes)}, vocabularies=vocabularies)
    return examples(texts, labels), examples(*read(test)), binding


class Run:
    def __init__(
        self, asked: argparse.Namespace, train: Examples, binding: Binding, seed: int, way: str
    ) -> None:
        self._clock: Callable[[], float] = time.process_time if asked.threads == 1 else time.perf_counter
        documents = {each["name"]: each["graph"] for each in templates()}
        self.network = build(documents[asked.template], binding)
        self.network.initialize(seed)
        optimizer = make_optimizer({"type": "AdamW", "lr": 3e-3})
        steps = -(-len(train.row_numbers()) // asked.batch_size)
        start = self._clock()
        self.trainer = Trainer(
            self.network,
            train,
            loss=make_loss({"type": "CrossEntropyLoss"}),
            optimizer=optimizer,
            schedule=make_schedule({"type": "CosineAnnealingLR"}).fitted(optimizer, asked.epochs, steps),
            batch_size=asked.batch_size,
            seed=seed,
            length_buckets=way == "bucketed",
            device=asked.device,
            threads=asked.threads,
        )
        for shape in self.trainer.shapes:
            self.trainer.runner(*shape)
        self.start_seconds, self.seconds = self._clock() - start, 0.0

    def train_epoch(self) -> None:
        start = self._clock()
        self.trainer.advance(self.trainer.steps_per_epoch)
        self.seconds += self._clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--template", default="text-transformer")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, help="With 1, times are CPU seconds.")
    asked = parser.parse_args()
    train, test, binding = encoded(asked.train, asked.test)
    print("| Seed | Batches | Lengths | Compiling, s | Steps, s | Test accuracy |\n|---|---|---|---|---|---|")
    ratios, differences = [], []
    for seed in range(asked.seeds):
        runs = {way: Run(asked, train, binding, seed, way) for way in ("padded", "bucketed")}
        for _ in range(asked.epochs):
            for run in runs.values():
                run.train_epoch()
        for way, run in runs.items():
            logits = run.trainer.predictor.run(test)["head"]
            accuracy = np.mean(logits.argmax(1) == test.targets["head"])
            full = {"tokens": binding.inputs["tokens"][0]}
            lengths = sorted({(full | dict(shape.lengths))["tokens"] for shape in run.trainer.shapes})
            figures = f"{run.start_seconds:.1f} | {run.seconds:.1f} | {accuracy:.4f}"
            print(f"| {seed} | {way} | {lengths} | {figures} |", flush=True)
        run.network.set_states(run.trainer.weights())
        padded = Predictor(run.network, asked.device, asked.threads, length_buckets=False).run(test)["head"]
        ratios.append(runs["padded"].seconds / run.seconds)
        differences.append(np.abs(logits - padded).max())
    print(f"\nBucketed steps are {statistics.median(ratios):.2f} times as fast.")
    print(f"Bucketed logits are within {max(differences):.1e} of the padded ones.")


if __name__ == "__main__":
    main()
