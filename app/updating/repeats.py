"""Finds the new rows that a dataset has already, and those that fill in one of its blank cells."""

import math
from typing import Literal, NamedTuple

import numpy as np

from app.data.dataset import Dataset, Flags
from app.data.fingerprints import Keys, cell_keys, combine_keys, isin, numbered
from app.data.readers.naming import counted
from app.data.rounding import rounded_rows

Repeats = Literal["skip", "keep"]

_DEVIATIONS = 4
_WHOLE_SHARE = 0.99
_MIN_UNIQUE_SHARE = 0.99


class Overlap(NamedTuple):
    skipped: Flags
    """Flags the new rows that are left out."""
    replaced: Flags
    """Flags the old rows that a new one takes the place of."""
    warnings: list[str]


def find_overlap(old: Dataset, new: Dataset, repeats: Repeats | None) -> Overlap:
    """Matches each old row with one new row at most. Unasked, it skips no row that may be equal by chance."""
    old_keys, new_keys = _keys(old), _keys(new)
    old_numbered, new_numbered = numbered(old_keys), numbered(new_keys)
    is_there, is_sent = isin(new_numbered, old_numbered), isin(old_numbered, new_numbered)
    # A spreadsheet may have saved the whole export with other digits. A few near rows may be new ones.
    if 2 * len(new) > len(old) and not is_sent.all() and (pairs := rounded_rows(old.columns, new.columns)):
        olds, firsts = np.unique(pairs[0], return_index=True)
        olds, news = olds[~is_sent[olds]], pairs[1][firsts][~is_sent[olds]]
        if len(olds) + is_sent.sum() >= _WHOLE_SHARE * len(old):
            is_sent[olds] = is_there[news] = True
    count = int(is_there.sum())
    # A new row equals an old one about as often as an old one equals another.
    by_chance = len(new) * (1 - float(_is_unique(old_keys).mean()))
    is_resent = count > by_chance + _DEVIATIONS * math.sqrt(by_chance) or count >= _WHOLE_SHARE * len(old)
    found = f"The dataset already has {count:,} of the {counted(len(new), 'new row')}"
    replaced, warnings = np.zeros(len(old), bool), []
    if count and (repeats == "keep" or not (repeats or is_resent)):
        reason = (
            ""
            if repeats
            else " Its own rows repeat about as often. If they are copies, set `repeats` to `skip`."
        )
        warnings.append(f"{found}, and they were added again.{reason}")
        is_there[:] = False
    elif count:
        warnings.append(f"{found}, so those were left out. To add them again, set `repeats` to `keep`.")
    for place, column in enumerate(old.columns if repeats != "keep" else ()):
        if not (blank := ~column.present() & ~is_sent & ~replaced).any():
            continue
        old_rest, new_rest = old_keys - _terms(old, place), new_keys - _terms(new, place)
        filled = blank & isin(old_rest, new_rest[new.columns[place].present() & ~is_there])
        # Only where the other cells tell the rows apart is it sure to be the same row.
        if filled.any() and (is_unique := _is_unique(old_rest)).mean() >= _MIN_UNIQUE_SHARE:
            replaced |= (filled := filled & is_unique)
            warnings.append(
                f"The new rows give `{column.name}` for {counted(int(filled.sum()), 'row')} that had "
                "none, and take their place. To have both, set `repeats` to `keep`."
            )
    if is_there.any() and 0 < (absent := int((~is_sent & ~replaced).sum())) < count and not old.splits:
        warnings.append(
            f"The new rows lack {absent:,} of the dataset's, which stay. If those were corrected or removed, "
            "import the file as a dataset of its own."
        )
    return Overlap(is_there, replaced, warnings)


def _keys(dataset: Dataset) -> Keys:
    keys = np.zeros(len(dataset), np.uint64)
    for place in range(len(dataset.columns)):
        keys += _terms(dataset, place)
    return keys


def _terms(dataset: Dataset, place: int) -> Keys:
    """Returns a column's share of each row's key. The key is their sum, so that one can be taken out."""
    return combine_keys(cell_keys(dataset.columns[place]), np.full(len(dataset), place, np.uint64))


def _is_unique(keys: Keys) -> Flags:
    ordered = np.sort(keys)
    return ~isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])
