"""Reads what the names of files and folders say."""

import re
from collections.abc import Iterable

from app.data.dataset import SPLITS

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}

_WORD = re.compile(r"(?i:t10k)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])", re.IGNORECASE)


def words_of(name: str) -> list[str]:
    """Returns a name's words in lower case: `TrainImages_v2` has train, images and v."""
    return [word.lower() for word in _WORD.findall(name)]


def split_of(name: str) -> str | None:
    """Returns the split that a name mentions last, if any."""
    return next((SPLIT_WORDS[word] for word in reversed(words_of(name)) if word in SPLIT_WORDS), None)


def without_split(name: str) -> str:
    """Returns a name without its split: `x_train` and `train-x` are both `x`."""
    return "_".join(filter(None, (part.strip("_-. ") for part in _SPLIT_WORD.split(name)[::2])))


def split_sizes(splits: Iterable[str | None]) -> dict[str, int]:
    """Returns each split's row count, given each row's split."""
    splits = list(splits)
    return {split: splits.count(split) for split in SPLITS if split in splits}


def part_key(split: str | None, index: int) -> str | None:
    """Returns what one of a split's tables is kept under: the split itself for the first."""
    return f"{split or ''}+{index}" if index else split


def split_of_part(key: str | None) -> str | None:
    return (key or "").partition("+")[0] or None


def split_order(key: str | None) -> int:
    """Returns the place of a split, or of a part of one."""
    return SPLITS.index(split) if (split := split_of_part(key)) else 0


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
