"""A stored checkpoint's rows stay known, however it came to be stored."""

import zipfile

import pytest

from app.checkpoints.files import download, import_model, upload
from app.data.library import Library
from app.jobs.devices import LOCAL_DEVICES
from app.jobs.spec import JobRequest
from app.jobs.submit import prepare
from app.learning.labelled_data import LabelledData
from app.learning.recipe_codec import dump_recipe, load_recipe
from app.store import Store
from app.store.tables import Part
from tests.releases.making import DATA, SAMPLES
from tests.support.data import chain, layer


@pytest.fixture
def released(tmp_path):
    """The data folder of release 0.1.0, which kept no lineage."""
    with zipfile.ZipFile(SAMPLES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    store = Store(tmp_path / "data" / "layersmith.db")
    library = Library(store, tmp_path / "data" / "datasets")
    yield store, library
    library.close()
    store.close()


def child_of(released, checkpoint):
    asked = JobRequest(
        model_id=1, data={"dataset_id": 1, **DATA}, seed=9, device="cpu", init_from={"checkpoint": checkpoint}
    )
    return prepare(*released, LOCAL_DEVICES, asked)[1]


def held_rows(released, recipe):
    pool = LabelledData(released[1].open(1), recipe.preprocessing.targets.values(), None)
    return recipe.holdout.split(pool)[1].rows.tolist()


def test_the_rows_of_a_checkpoint_of_the_first_release_are_worked_out(released):
    parent = load_recipe(released[0].checkpoints.get("pets").recipe)
    assert held_rows(released, child_of(released, "pets").recipe) == held_rows(released, parent)


def test_a_file_of_the_first_release_gives_no_score(released, tmp_path):
    _, checkpoint = import_model(released[0], tmp_path / "checkpoint.safetensors")
    child = child_of(released, checkpoint.id)
    assert not child.is_validated
    assert "no record of the rows" in child.warnings[0]


def test_bare_weights_from_this_server_get_their_lineage_back(released, tmp_path):
    store, _ = released
    recipe, model = child_of(released, "pets").recipe, store.models.get(1)
    with store.chunks.lease() as lease:
        states = recipe.network(model.graph).get_states()
        store.chunks.put(lease, Part.WEIGHTS, [(name, each, True) for name, each in states.items()])
        original = store.checkpoints.add(model, dump_recipe(recipe), lease, None, False)
    (tmp_path / "bare.npz").write_bytes(b"".join(download(store, original, "npz").chunks))
    plain = store.models.create(
        "plain",
        chain(
            layer("x", "Input", shape=[states["kind.weight"].shape[1]]),
            layer("kind", "Linear", out_features=2),
        ),
    )
    again = upload(store, tmp_path / "bare.npz", plain, None, False, strict=False)
    assert load_recipe(again.recipe).lineage == recipe.lineage
