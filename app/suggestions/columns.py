"""Chooses the columns that a suggested job learns from."""

from app.data.dataset import Column, Dataset
from app.data.findings import findings
from app.errors import listing
from app.learning.draft import JobDraft
from app.learning.spec import listed
from app.learning.task_inference import columns_of
from app.learning.tasks import Task


def useful_columns(draft: JobDraft, task: type[Task], needed: set[str | None]) -> list[Column]:
    """Returns the input columns, and excludes ids, constants and leaks unless they are `needed`."""
    dataset, targets = draft.dataset, listed(draft.data.get("target"))
    barred = {dataset[name].name for name in (*targets, *draft.data.get("exclude", ()))}
    given = Dataset([each for each in dataset.columns if each.name not in barred - {*targets}])
    # A forecast sees only the past, where nothing leaks.
    codes = ("id", "constant") if task.is_timed else ("id", "constant", "leak")
    for finding in findings(given, targets):
        useless = sorted({*finding.columns} - needed)
        rest = [each for each in given.columns if each.name not in barred.union(useless)]
        if finding.code not in codes or not useless or not rest:
            continue
        if finding.code == "leak" and all(each.type in ("number", "category", "date") for each in rest):
            predicted, leaking = columns_of(dataset, targets), columns_of(dataset, useless)
            if task.is_only_rule(predicted, leaking, rest, is_weighted=finding.is_weighted):
                continue
        barred.update(useless)
        cause, verb = finding.message.partition(". ")[0], "is" if len(useless) == 1 else "are"
        draft.reasons.append(f"{cause}, so {listing(useless)} {verb} left out.")
    barred |= {each.name for each in dataset.columns if each.type == "mask"}
    draft.data["exclude"] = [name for name in dataset.names if name in barred - {*targets}]
    return [each for each in dataset.columns if each.name not in barred]
