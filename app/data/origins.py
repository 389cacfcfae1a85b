"""Records where a dataset's rows stand in the tables that they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

NO_TABLE = -1


@dataclass(frozen=True)
class Origins:
    files: tuple[str, ...]
    units: tuple[str, ...]
    """Says what each file calls its rows: `line` or `row`."""
    places: NDArray[np.int32]
    """Each row has an index into `files` or NO_TABLE, and its line there as an editor numbers it."""

    def take(self, rows: Sequence[int] | NDArray[np.int64]) -> Self:
        """Returns only these rows. One that lies past the end is in no table."""
        padded = np.concatenate([self.places, [[NO_TABLE, 0]]], dtype=np.int32)
        return replace(self, places=padded[np.minimum(rows, len(self.places))])
