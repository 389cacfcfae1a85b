"""Turns texts into TF-IDF, and categories with many classes into one-hot rows, for a linear model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline

from app.data.dataset import Column, Rows

_MAX_CHARACTERS = 5000  # of a text
_SHORT_TEXT = 300  # characters. Pieces of words help the most in short texts, and cost the most in long ones.
_PIECES_PER_CHARACTER, _WORDS_PER_CHARACTER = 3.0, 0.35
_HASHES = 1 << 18
_WORDS = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
_PIECES = {"analyzer": "char_wb", "ngram_range": (2, 4)}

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
        for terms in (_WORDS, _PIECES) if _mean_length(column, rows) <= _SHORT_TEXT else (_WORDS,):
            # Hashed, so that a new text's unknown words count toward its length, as rare ones do in training.
            counter = HashingVectorizer(n_features=_HASHES, alternate_sign=False, norm=None, **terms)
            pipeline = make_pipeline(counter, TfidfTransformer(sublinear_tf=True))
            fitted.append((pipeline.fit_transform(_texts(column, rows)), partial(_tf_idf, pipeline, column)))
    matrices, encoders = zip(*fitted, strict=True)
    features = sparse.hstack(matrices, "csr")
    used = np.union1d(features.indices, [0])  # One is kept even if no text has a word.
    return _only(features, used), lambda others: _only(
        sparse.hstack([each(others) for each in encoders], "csr"), used
    )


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
