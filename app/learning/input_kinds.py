"""Shares a table's columns out by their types among the Inputs of a network with embeddings."""

from collections.abc import Mapping, Sequence

from app.data.codes import holds_codes
from app.data.dataset import Column
from app.errors import Refusal, listing
from app.learning.features.categories import MAX_ONE_HOT
from app.learning.preprocessing import Preprocessing
from engine.document.signature import InputKind, ModelSignature


class UnfedInputs(Refusal):
    """The table has no column of a type for these Inputs."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"No column is of a type for the Input {listing(names)}. Delete that branch of the network, "
            "or choose its columns in `data.inputs`."
        )
        self.names = names


def kinds_for(column: Column) -> tuple[InputKind, ...]:
    """Returns the kinds of Input that can take a column, the best first."""
    if column.type == "category" or holds_codes(column):
        # So many classes have too few rows each to learn a vector from, and are target-encoded.
        is_large = len(column.categorical().labels) > MAX_ONE_HOT
        return ("floats", "numbers") if is_large else ("categories", "floats", "numbers")
    if column.type == "text":
        return ("tokens", "floats", "numbers")
    return ("numbers", "floats") if column.type in ("number", "date") else ("floats", "numbers")


def takes_columns_by_type(signature: ModelSignature) -> bool:
    """Returns whether the network has table embeddings, and no two Inputs of one kind."""
    kinds = [signature.kind_of(name) for name in signature.inputs]
    return bool({"numbers", "categories"}.intersection(kinds)) and len(set(kinds)) == len(kinds)


def columns_by_type(columns: Sequence[Column], signature: ModelSignature) -> dict[str, list[Column]]:
    """Returns the columns of each Input. Refuses a column that none takes, and an Input that gets none."""
    names = {signature.kind_of(name): name for name in signature.inputs}
    chosen: dict[str, list[Column]] = {name: [] for name in signature.inputs}
    for column in columns:
        if not (name := next((names[kind] for kind in kinds_for(column) if kind in names), None)):
            raise Refusal(f"`{column.name}` needs an Input of float32. Add one, or leave the column out.")
        chosen[name].append(column)
    if empty := [name for name, own in chosen.items() if not own]:
        raise UnfedInputs(empty)
    return chosen


def in_earlier_order(
    columns: Mapping[str, list[Column]], earlier: Preprocessing, signature: ModelSignature
) -> dict[str, list[Column]]:
    """Returns the columns with the embedded ones in a checkpoint's order, where their weights are."""
    places = {feature.column: place for place, feature in enumerate(earlier.features())}
    return {
        name: sorted(own, key=lambda each: places.get(each.name, len(places)))
        if name in signature.embedded
        else own
        for name, own in columns.items()
    }
