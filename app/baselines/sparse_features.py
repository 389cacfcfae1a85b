"""Turns texts into TF-IDF, and categories with many classes into one-hot rows, for a linear model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from app.data.dataset import Column, Rows

_MAX_CHARACTERS = 5000  # of a text
_SHORT_TEXT = 300  # characters. Pieces of words help the most in short texts, and cost the most in long ones.
_PIECES_PER_CHARACTER, _WORDS_PER_CHARACTER = 3.0, 0.35
# Hashed, so that a new text's unknown words count toward its length, as rare ones do in training.
_hashing = partial(HashingVectorizer, n_features=1 << 18, alternate_sign=False, norm=None)
_WORDS = _hashing(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2))
_PIECES = _hashing(analyzer="char_wb", ngram_range=(2, 4))

Encode = Callable[[Rows], sparse.csr_array]


def terms_per_row(columns: Sequence[Column], rows: Rows) -> float:
    """Estimates how many values of a row are not zero, which is what its time and memory follow."""
    lengths = (_mean_length(column, rows) for column in columns if column.type == "text")
    return len(columns) + sum(
        length * (_WORDS_PER_CHARACTER + (_PIECES_PER_CHARACTER if length <= _SHORT_TEXT else 0))
        for length in lengths
    )


def fit_sparse(columns: Sequence[Column], rows: Rows) -> tuple[sparse.csr_array, Encode]:
    """Returns the features of the training rows, and the function that gives those of other rows."""
    fitted = []
    for column in columns:
        if column.type != "text":
            fitted.append((_one_hot(column, rows), partial(_one_hot, column)))
            continue
        is_short = _mean_length(column, rows) <= _SHORT_TEXT
        for count in (_WORDS.transform, count_pieces) if is_short else (_WORDS.transform,):
            pipeline = make_pipeline(FunctionTransformer(count), TfidfTransformer(sublinear_tf=True))
            fitted.append((pipeline.fit_transform(_texts(column, rows)), partial(_tf_idf, pipeline, column)))
    matrices, encoders = zip(*fitted, strict=True)
    features = sparse.hstack(matrices, "csr")
    is_used = np.zeros(features.shape[1], bool)
    is_used[features.indices] = is_used[0] = True  # One is kept even if no text has a word.
    used = np.flatnonzero(is_used)
    return _only(features, used), lambda others: _only(
        sparse.hstack([each(others) for each in encoders], "csr"), used
    )


def count_pieces(texts: Sequence[str]) -> sparse.csr_array:
    """Returns how often each text has each piece of a word. Each different word is cut up only once."""
    numbers, words = {"": 0}, [text.split() for text in texts]
    places = [numbers.setdefault(word, len(numbers)) for each in words for word in each]
    starts = np.cumsum([0, *map(len, words)])
    counts = sparse.csr_array(
        (np.ones(len(places)), np.array(places, int), starts), (len(texts), len(numbers))
    )
    return counts @ _PIECES.transform(numbers)


def _only(features: sparse.csr_array, used: Rows) -> sparse.csr_array:
    kept = features[:, used]
    # liblinear takes only indices of 32 bits.
    return sparse.csr_array((kept.data, *sparse.safely_cast_index_arrays(kept)), kept.shape)


def _one_hot(column: Column, rows: Rows) -> sparse.csr_array:
    places = np.arange(len(rows)), column.values[rows] + 1  # A missing value is -1.
    return sparse.csr_array((np.ones(len(rows)), places), (len(rows), len(column.labels) + 1))


def _tf_idf(pipeline: Pipeline, column: Column, rows: Rows) -> sparse.csr_array:
    return pipeline.transform(_texts(column, rows))


def _texts(column: Column, rows: Rows) -> list[str]:
    return [column.content(row).decode()[:_MAX_CHARACTERS] for row in rows]


def _mean_length(column: Column, rows: Rows) -> float:
    return float(np.diff(column.values[rows]).clip(max=_MAX_CHARACTERS).mean())
