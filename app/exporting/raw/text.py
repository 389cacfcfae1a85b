"""Writes the features of text, whose tokenizer is a file of its own, and a language model's prediction."""

from itertools import count

import numpy as np
from tokenizers import Tokenizer

from app.exporting.raw.graph import ROWS, RawGraph, Sizes, integer
from app.exporting.raw.heads import finite
from app.exporting.raw.rules import decodes, encodes
from app.exporting.raw.sizes import size_of, sizes, whole
from app.exporting.raw.tokenizer_files import converted
from app.learning.features import ContextFeature, TextFeature, WordsFeature
from app.learning.features import tokenizer as own
from app.learning.tasks.language import Language


@encodes("text")
def _tokens(g: RawGraph, feature: TextFeature) -> str:
    tokenizer, padding = (
        converted(feature.tokenizer, g.missing_marks(feature.column)),
        feature.tokenizer.padding,
    )
    tokenizer.enable_truncation(feature.length)
    tokenizer.enable_padding(
        pad_id=padding, pad_token=tokenizer.id_to_token(padding) or "[PAD]", length=feature.length
    )
    return _ids(g, feature.column, tokenizer, (ROWS, feature.length))


@encodes("words")
def _flags(g: RawGraph, feature: WordsFeature) -> str:
    words = own.Tokenizer("words", feature.words)
    tokenizer = converted(words, g.missing_marks(feature.column))
    tokenizer.enable_padding(pad_id=words.padding)
    ids = _ids(g, feature.column, tokenizer, (ROWS, f"{feature.column} tokens"))
    ids = g.op("Pad", ids, [0, 0, 0, 1])  # Texts that are all empty have no token.
    zeros = g.op("ConstantOfShape", sizes(g, size_of(g, ids, 0), integer(words.vocabulary)))
    ones = g.op("Expand", np.ones(1, np.float32), g.op("Shape", ids))
    flags = g.op("ScatterElements", zeros, ids, ones, axis=1, reduction="max")
    return g.op("Slice", flags, [own.FIRST_TOKEN_ID], [words.vocabulary], [1])


@encodes("context")
def _context(g: RawGraph, feature: ContextFeature) -> str:
    tokenizer = converted(feature.tokenizer, g.missing_marks(feature.column), is_crlf=feature.is_crlf)
    tokenizer.post_processor = None
    tokenizer.enable_truncation(feature.length, direction="left")
    # The network pads with the end token, but a text may end with that too.
    tokenizer.enable_padding(pad_id=feature.vocabulary, length=feature.length)
    ids = _window(g, feature, _ids(g, feature.column, tokenizer, (ROWS, feature.length)))
    return g.op("Where", g.op("Equal", ids, integer(feature.vocabulary)), integer(feature.end), ids)


def _window(g: RawGraph, feature: ContextFeature, ids: str) -> str:
    """Returns the tokens that the network reads, with the tokenizer's padding."""
    if feature.is_prose:
        return ids
    # A document begins with the end token, until that has moved out of the window.
    begun = g.op("Pad", g.op("Slice", ids, [0], [-1], [1]), [0, 1, 0, 0], integer(feature.end))
    has_room = g.op("Equal", g.op("Gather", ids, [-1], axis=1), integer(feature.vocabulary))
    return g.op("Where", has_room, begun, ids)


@decodes("language")
def _language(g: RawGraph, target: Language, outputs: str) -> None:
    context = target.context
    window = _window(g, context, g.inputs[context.column].value)
    is_token = g.op("Less", window, integer(context.vocabulary))
    last = g.op("Sub", g.op("Max", g.op("ReduceSum", whole(g, is_token), [1]), integer(1)), integer(1))
    logits = finite(g, g.op("GatherND", outputs, last, batch_dims=1))
    about = {"task": target.task, "columns": target.columns, "end": context.end}
    g.output("token", g.op("ArgMax", logits, axis=1, keepdims=0), np.int64, (ROWS,), **about)
    shares = g.cast(g.op("Softmax", logits, axis=1), np.float32)
    g.output("probabilities", shares, np.float32, (ROWS, context.vocabulary), **about)


def _ids(g: RawGraph, column: str, tokenizer: Tokenizer, shape: Sizes) -> str:
    """Returns the input for a tokenizer's ids. A column's second tokenizer gets a second input."""
    content = tokenizer.to_str().encode()
    files = (f"tokenizer-{n}.json" if n > 1 else "tokenizer.json" for n in count(1))
    file = next(each for each in files if g.files.setdefault(each, content) == content)
    names = (f"{column}_{n}" if n > 1 else column for n in count(1))
    about = {"kind": "text", "column": column, "tokenizer": file}
    name = next(each for each in names if each not in g.inputs or g.inputs[each].about == about)
    return g.input(name, np.int64, shape, **about)
