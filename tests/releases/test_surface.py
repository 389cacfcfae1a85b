import json

import pytest

from app import __version__
from tests.releases.making import SAMPLES, unpromised
from tests.releases.surface import broken_promises, surface, undocumented


def kept(version):
    return json.loads((SAMPLES / f"{version}.json").read_bytes())


@pytest.mark.parametrize("version", sorted({__version__, *(path.stem for path in SAMPLES.glob("*.zip"))}))
def test_all_that_a_release_documented_is_still_there(version):
    assert list(broken_promises(kept(version), surface(), unpromised(version))) == []


def test_a_removal_and_a_new_demand_are_both_found():
    now = surface()
    now["GET /api/jobs/{job_id} gives 200"].remove("data.target")
    now["POST /api/jobs needs"].append("owner")
    now["layersmith serve"].remove("--workers")
    del now["engine.ops.relu"]
    assert len(list(broken_promises(kept(__version__), now, unpromised(__version__)))) == 4


def test_only_what_the_user_docs_show_is_promised(tmp_path):
    then = {"GET /pets gives 200": "id coat coat.hue", "GET /pets takes": "limit", "engine.pet": "name seed"}
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("A pet has an `id` and a `hue`, and a coat.\n```\npet(name)\n```")
    (tmp_path / "docs" / "architecture.md").write_text("It keeps a `seed`.")
    hidden = undocumented(then, tmp_path)
    assert list(broken_promises(then, dict.fromkeys(then, ()), hidden)) == [
        "GET /pets gives 200: lost id",
        "GET /pets takes: lost limit",
        "engine.pet: lost name",
    ]
