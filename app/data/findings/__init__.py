"""Finds what in a dataset would mislead a model of its targets. Large ones are judged by seeded samples."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.data.dataset import Column, Dataset, number_label
from app.data.findings.classes import rare_classes
from app.data.findings.constants_and_ids import may_teach_nothing, why_constant, why_id
from app.data.findings.duplicate_rows import repeated_rows
from app.data.findings.leaks import leaks
from app.data.findings.outliers import describe_outliers, may_have_outliers, outlying_values
from app.data.findings.screening import suspects
from app.data.scanning import seeded_rows
from app.data.target_outliers import TargetInputs

_SAMPLED_CELLS = 1_000_000
_SAMPLED_ROWS = range(300, 20_001)


@dataclass(frozen=True)
class Finding:
    code: str
    """The code is id, constant, leak, rare_class, outlier or repeated_rows."""
    columns: tuple[str, ...]
    """For id, constant and leak, these are the inputs to leave out. They never include a target."""
    message: str
    column_gaps: dict[str, list[str]] | None = None
    """For outlier, this is the import option that makes those cells missing."""
    is_weighted: bool = False
    """For leak, this is true if the columns give the target by a formula with weights of its own."""


def findings(dataset: Dataset, targets: Sequence[str]) -> list[Finding]:
    return list(_findings(dataset, [dataset[name] for name in dict.fromkeys(targets)]))


def _findings(dataset: Dataset, targets: list[Column]) -> Iterator[Finding]:
    affordable = max(_SAMPLED_CELLS // len(dataset.columns), _SAMPLED_ROWS[0])
    rows = seeded_rows(range(len(dataset)), min(affordable, _SAMPLED_ROWS[-1]))
    target_names = {target.name for target in targets}
    inputs, doubtful = [], suspects(dataset.columns, rows, may_teach_nothing)
    for column in (column for column in dataset.columns if column.name not in target_names):
        if column.name not in doubtful:
            inputs.append(column)
        elif cause := why_constant(column, rows):
            yield Finding("constant", (column.name,), f"{cause}, so it teaches nothing. Leave it out.")
        elif cause := why_id(column, rows):
            advice = "A model would learn it by heart, which is no help on new rows. Leave it out."
            yield Finding("id", (column.name,), f"`{column.name}` looks like an id: {cause}. {advice}")
        else:
            inputs.append(column)
    for target in targets:
        if cause := why_constant(target, rows):
            yield Finding("constant", (), f"{cause}, so there is nothing to predict. Choose another target.")
            continue
        for names, cause, is_weighted in leaks(target, inputs, rows):
            yield Finding("leak", names, f"{cause}. {_leak_advice(names)}", is_weighted=is_weighted)
        if message := rare_classes(target, dataset):
            yield Finding("rare_class", (target.name,), message)
    doubtful = suspects(inputs, rows, may_have_outliers)
    for column in (*targets, *(each for each in inputs if each.name in doubtful)):
        is_target = column.name in target_names
        if found := outlying_values(column, rows, TargetInputs(inputs) if is_target else None):
            message = describe_outliers(column.name, found, is_target=is_target)
            # A zero after 99.999 keeps its point from being taken for one that parts thousands.
            gaps = [re.sub(r"\.\d{3}$", r"\g<0>0", number_label(each.value)) for each in found]
            yield Finding("outlier", (column.name,), message, {column.name: gaps})
    for message in repeated_rows(dataset, inputs):
        yield Finding("repeated_rows", (), message)


def _leak_advice(names: tuple[str, ...]) -> str:
    it, it_is = ("them", "they are") if names[1:] else ("it", "it is")
    return f"A model would only copy the answer. Leave {it} out, unless {it_is} known before the target is."
