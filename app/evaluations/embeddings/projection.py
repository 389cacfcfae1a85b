"""Lays an evaluation's rows out in a plane, and tells how many neighbours share each one's label."""

from typing import Any

import numpy as np

from app.data.dataset import Rows
from app.data.scanning import seeded_rows
from app.evaluations.embeddings.neighbours import EmbeddingRequest, EmbeddingSpace
from app.evaluations.embeddings.vectors import ALL_MEMBERS, Vectors, keep_arrays, kept_arrays
from app.inference.predicting import Model
from app.learning.scaling import Floats
from app.learning.tasks.views.base import EvaluationView

MAX_POINTS = 2000
VOTERS = 5

_MAP = "map.npz"
_MAX_COMPONENTS = 50
_MIN_POINTS_FOR_TSNE = 8


def is_drawn(asked: EmbeddingRequest) -> bool:
    return (asked.kept / _MAP).exists()


def draw_map(model: Model, asked: EmbeddingRequest) -> None:
    """Computes the map in a scoring process, and keeps it with the evaluation."""
    space = EmbeddingSpace(model, asked)
    vectors = space.embed(places := _places_to_draw(space.head.arrays["worst"]))
    places, agreement = places[: len(vectors.values)], np.full(len(vectors.values), np.nan)
    if asked.training and space.head.classes:
        labels = space.head.actual_of(space.head.samples[places])
        for point, (near, _) in enumerate(space.nearest(places, vectors, VOTERS)):
            if len(near):
                agreement[point] = space.head.actual_of(near).count(labels[point]) / len(near)
    arrays = {
        "places": places,
        "points": project(vectors),
        "agreement": agreement,
        "layer": np.array(space.layer),
    }
    keep_arrays(asked.kept / _MAP, arrays)


def read_map(asked: EmbeddingRequest, head: EvaluationView[Any]) -> dict[str, Any]:
    """Returns the kept map with the head's answers at its threshold, the worst row first."""
    kept = kept_arrays(asked.kept / _MAP)
    assert kept is not None
    places = kept["places"]
    columns = (
        head.samples[places].rows,
        kept["points"].round(4),
        head.arrays["error"][places],
        kept["agreement"],
    )
    points = [
        {
            "row": row,
            "x": x,
            "y": y,
            "error": error,
            "agreement": None if np.isnan(share) else share,
            **answer,
        }
        for row, (x, y), error, share, answer in zip(
            *(each.tolist() for each in columns), head.answers(places), strict=True
        )
    ]
    return {
        "layer": str(kept["layer"]),
        "points": sorted(points, key=lambda each: -each["error"]),
        "rows": len(head.samples),
    }


def project(vectors: Vectors) -> Floats:
    """Returns a point in the unit square for each sample."""
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import minmax_scale

    points = _in_one_space(vectors)
    if len(points) >= _MIN_POINTS_FOR_TSNE and points.any():
        perplexity = min(30, (len(points) - 1) / 3)
        # From principal components, neighbours are kept as well without a first phase of exaggeration, and
        # with far points summed coarsely, in a third of the time.
        tsne = TSNE(perplexity=perplexity, early_exaggeration=1, max_iter=250, angle=0.8, random_state=0)
        points = tsne.fit_transform(points)
    return np.asarray(minmax_scale(points[:, :2]), np.float64)


def _places_to_draw(worst: Rows) -> Rows:
    """Returns places in random order. A sample alone would miss the worst, which are the reason to look."""
    first, rest = np.split(worst, [MAX_POINTS // 10])
    places = np.concatenate([first, rest[seeded_rows(range(len(rest)), MAX_POINTS - len(first))]])
    return np.random.default_rng(0).permutation(places)


def _in_one_space(vectors: Vectors) -> Floats:
    """Returns principal components. Out of fold, a row's are its own member's, rotated onto the first's."""
    from scipy.linalg import orthogonal_procrustes

    if vectors.members[0] == ALL_MEMBERS:
        return _components(vectors.values.reshape(len(vectors.values), -1))
    spaces = [_components(each) for each in vectors.values.swapaxes(0, 1)]
    aligned = np.array([each @ orthogonal_procrustes(each, spaces[0])[0] for each in spaces])
    return np.asarray(aligned[vectors.members, np.arange(len(vectors.members))])


def _components(values: Floats) -> Floats:
    from sklearn.decomposition import PCA

    count = min(_MAX_COMPONENTS, *values.shape)
    components = np.zeros((len(values), max(2, count)))
    if np.ptp(values, axis=0).any():
        components[:, :count] = PCA(count, random_state=0).fit_transform(values)
    return components
