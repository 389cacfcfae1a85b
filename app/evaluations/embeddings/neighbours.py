"""Finds the training rows whose embeddings are nearest to those of evaluated rows, in a scoring process."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from app.data.dataset import Dataset, Rows
from app.evaluations.embeddings.vectors import ALL_MEMBERS, Vectors, embed_first, keep_arrays, kept_arrays
from app.evaluations.results import ResultFiles, Results
from app.inference.held_out import encoder_for, open_dataset
from app.inference.predicting import Model
from app.learning.labelled_data import LabelledData
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array
from app.learning.tasks.views.base import describe_rows
from engine.train.embedding_layer import embedding_layer

MAX_TRAINING_ROWS = 50_000


@dataclass(frozen=True)
class EmbeddingRequest:
    """Names one head of an evaluation, and the datasets that its embeddings are of."""

    files: ResultFiles
    dataset_id: int
    split: str | None
    output: str
    kept: Path
    """The head's folder keeps what has been computed."""
    training: Path | None
    """The training dataset has this folder, if it is still here."""


class EmbeddingSpace:
    """Embeds an evaluation's rows and its checkpoint's training rows as one head reads them."""

    def __init__(self, model: Model, asked: EmbeddingRequest) -> None:
        self._model, self._asked = model, asked
        self.head = Results(asked.files).head(asked.output)
        self.layer = embedding_layer(model.predictor.network, asked.output)

    def embed(self, places: Rows) -> Vectors:
        """Returns the embeddings of the first of these evaluated samples, encoded as they were scored."""
        samples = self.head.samples
        encode = encoder_for(self._model.recipe, samples.dataset, self._asked.dataset_id, self._asked.split)
        return embed_first(self._model, self.layer, samples[places], encode)

    @cached_property
    def training_dataset(self) -> Dataset:
        assert self._asked.training is not None
        return (
            self.head.samples.dataset
            if self._is_own
            else open_dataset(self._model.recipe, self._asked.training)
        )

    @cached_property
    def training(self) -> dict[str, Array]:
        """Returns the embedded `rows`, their `vectors`, which members `learnt` them, and the `total`."""
        if found := kept_arrays(path := self._asked.kept / "training.npz"):
            return found
        preprocessing, holdout = self._model.preprocessing(None), self._model.recipe.holdout
        assert holdout is not None
        labelled = LabelledData(self.training_dataset, preprocessing.targets.values(), preprocessing.timeline)
        samples = holdout.split(labelled)[0]
        drawn = samples[np.random.default_rng(0).permutation(len(samples))[:MAX_TRAINING_ROWS]]
        vectors = embed_first(self._model, self.layer, drawn, preprocessing.examples).values
        rows = drawn.rows[: len(vectors)]
        learnt = np.array([np.isin(rows, own.rows) for own, _ in holdout.folds(labelled)])
        keep_arrays(
            path,
            found := {"rows": rows, "vectors": vectors, "learnt": learnt, "total": np.array(len(samples))},
        )
        return found

    def nearest(self, places: Rows, vectors: Vectors, count: int) -> list[tuple[Samples, Floats]]:
        """Returns for each embedded sample its nearest training rows other than itself, and their distances.

        A row that was scored out of fold is seen as its own member sees it, among the rows that this learnt.
        """
        from sklearn.neighbors import NearestNeighbors

        own, training = self.head.samples[places].rows, self.training
        found: list[tuple[Samples, Floats]] = [(Samples(self.training_dataset, own[:0]), np.zeros(0))] * len(
            vectors.members
        )
        for member in np.unique(vectors.members).tolist():
            chosen = slice(None) if member == ALL_MEMBERS else slice(member, member + 1)
            known, asking = training["learnt"][chosen].any(axis=0), np.flatnonzero(vectors.members == member)
            if not len(rows := training["rows"][known]):
                continue
            index = NearestNeighbors(n_neighbors=min(count + 1, len(rows)), algorithm="brute")
            index.fit(training["vectors"][known, chosen].reshape(len(rows), -1))
            distances, nearest = index.kneighbors(vectors.values[asking, chosen].reshape(len(asking), -1))
            for place, near, far in zip(asking, rows[nearest], distances, strict=True):
                others = np.flatnonzero(near != own[place])[:count] if self._is_own else slice(count)
                found[place] = Samples(self.training_dataset, near[others]), far[others]
        return found

    @property
    def _is_own(self) -> bool:
        return self._asked.training == self._asked.files.dataset


def nearest_rows(model: Model, asked: EmbeddingRequest, row: int, count: int) -> dict[str, Any]:
    space = EmbeddingSpace(model, asked)
    places = np.array([space.head.place_of(row)])
    ((samples, distances),) = space.nearest(places, space.embed(places), count)
    parts = zip(describe_rows(samples), space.head.actual_of(samples), distances.tolist(), strict=True)
    return {
        "items": [each | {"actual": actual, "distance": distance} for each, actual, distance in parts],
        "searched_rows": len(space.training["rows"]),
        "training_rows": int(space.training["total"]),
    }
