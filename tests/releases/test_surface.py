import json

import pytest

from app import __version__
from tests.releases.making import SAMPLES
from tests.releases.surface import broken_promises, surface


def kept(version):
    return json.loads((SAMPLES / f"{version}.json").read_bytes())


@pytest.mark.parametrize("version", sorted({__version__, *(path.stem for path in SAMPLES.glob("*.zip"))}))
def test_all_that_a_release_offered_is_still_there(version):
    assert list(broken_promises(kept(version), surface())) == []


def test_a_removal_and_a_new_demand_are_both_found():
    now = surface()
    now["GET /api/jobs/{job_id} gives 200"].remove("data.target")
    now["POST /api/jobs needs"].append("owner")
    now["layersmith serve"].remove("--workers")
    del now["engine.ops.relu"]
    assert len(list(broken_promises(kept(__version__), now))) == 4
