"""A job's typed settings, on their way through the store."""

import json

import pytest
from pydantic import ValidationError

from app.jobs.spec import ResolvedSettings
from app.learning.selection import SELECTION
from engine.train.schedule_extension import Extension

STORED = {"data": {"dataset_id": 1, "target": "y", "inputs": {"in": ["x"]}}, "precision": "fp32"}


def test_settings_come_back_from_json_with_their_types():
    settings = ResolvedSettings.load(STORED).replace(selection=SELECTION, extensions=[Extension(1, 2, 4)])
    loaded = ResolvedSettings.load(json.loads(json.dumps(settings.model_dump())))
    assert (loaded, loaded.selection, loaded.extensions) == (settings, SELECTION, [Extension(1, 2, 4)])


def test_an_older_job_keeps_its_rules_and_only_the_rest_of_its_request_is_dropped():
    loaded = ResolvedSettings.load(STORED | {"model_id": 1, "model_version": 1, "frozen_must_load": False})
    assert (loaded.selection.min_rows, loaded.selection.breaks_ties, loaded.extensions) == (1, False, [])
    with pytest.raises(ValidationError, match="Did you mean `epochs`"):
        loaded.replace(epoch=3)
