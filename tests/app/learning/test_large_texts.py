"""A text that repeats itself leaks nothing into a score, and one that is too long trains in part."""

import textwrap

import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.data.readers import read_files
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload
from app.errors import Refusal
from app.inference.held_out import samples_to_score
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.learning import gpt_proposal
from app.learning.labelled_data import LabelledData
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from app.updating import fair_rows
from engine.document.catalogue import template_graph
from tests.support.prose import story


def numbered(start, stop):
    """Every word is new, so it tells where it is from."""
    return "".join(f"Word{n:x}{' ' if n % 9 else chr(10)}" for n in range(start, stop))


def second_edition(text):
    return "Second edition. " + textwrap.fill(" ".join(text.upper().split()), 50)


def prose(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    uploads = [Upload(f"{name}.txt", folder / name) for name in texts]
    return read_files(uploads, ImportOptions(prose=True), folder)


def job_on(dataset, **data):
    return resolve(JobSettings(data={"dataset_id": 1, **data}), template_graph("gpt"), dataset)


def sides(dataset, job):
    """Returns the training and the validation rows, as a worker finds them."""
    labelled = LabelledData(dataset, job.recipe.preprocessing.targets.values(), None)
    return [each.rows for each in job.recipe.holdout.split(labelled)]


def words(dataset, rows):
    return set(" ".join(dataset["text"].texts(rows)).lower().split())


def test_a_copy_that_is_cut_elsewhere_does_not_train_on_what_is_held_out(tmp_path):
    dataset = prose(tmp_path, a=numbered(0, 12_000), b=second_edition(numbered(0, 12_000)))
    job = job_on(dataset)
    learnt, held = (words(dataset, each) for each in sides(dataset, job))
    assert len(held) == pytest.approx(1200, rel=0.2) and len(learnt) > 10_000
    assert len(learnt & held) < 0.1 * len(held)
    assert "repeat held-out text" in job.warnings[0]


@pytest.mark.parametrize("split", ["validation", "test"])
def test_a_split_of_the_files_is_not_scored_where_it_repeats_training(tmp_path, split):
    own = second_edition(numbered(0, 2000)) + numbered(4000, 6000)
    dataset = prose(tmp_path, train=numbered(0, 4000), **{split: own})
    job = job_on(dataset)
    scored = words(dataset, samples_to_score(job.recipe, dataset, 1, split)[1].rows)
    assert len(scored) > 1900 and len(scored & words(dataset, sides(dataset, job)[0])) < 100


def test_only_so_many_characters_train(tmp_path):
    dataset = prose(tmp_path, book=numbered(0, 12_000))
    (whole, held), (part, same) = (sides(dataset, job_on(dataset, characters=n)) for n in (10**9, 20_000))
    assert len(whole) + len(held) == len(dataset) and np.array_equal(held, same) and {*part} < {*whole}
    assert len("".join(dataset["text"].texts(part))) == pytest.approx(20_000, rel=0.05)
    assert np.ptp(part) > len(dataset) / 2


def test_other_tasks_refuse_a_count_of_characters():
    dataset = Dataset([Column.packed(name, "text", [b"a", b"b"] * 9) for name in ("text", "label")])
    with pytest.raises(Refusal, match="for the task `language`"):
        job_on(dataset, target="label", task="classification", characters=1000)


def test_effort_limits_a_text_that_one_pass_would_overrun(tmp_path, monkeypatch):
    monkeypatch.setattr(gpt_proposal, "_WORK", 5e9)
    dataset = prose(tmp_path, book=story(120_000))
    quick, good, best = (
        suggestion_for(dataset, SuggestionRequest(dataset_id=1, effort=each)).job
        for each in ("quick", "good", "best")
    )
    assert quick["data"]["characters"] == pytest.approx(0.3 * good["data"]["characters"], rel=0.1)
    assert "characters" not in best["data"] and quick["epochs"] == good["epochs"] == 1


def test_two_models_of_part_of_a_text_are_compared_on_part_of_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(fair_rows, "_MAX_SPARE_ROWS", 40)
    dataset = prose(tmp_path, a=numbered(0, 12_000), b=second_edition(numbered(0, 12_000)))
    job = job_on(dataset, characters=20_000)
    contender = fair_rows.Contender(1, job.recipe, job.recipe.lineage, dataset)
    (fair, _), (warning,) = fair_rows.fair_samples((contender, contender), 1, None)
    scored = words(dataset, fair.samples.rows)
    assert 30 < len(fair.samples) < 80 and "one part in" in warning
    assert len(scored & words(dataset, sides(dataset, job)[0])) < 0.05 * len(scored)
