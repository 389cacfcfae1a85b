import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from app.evaluations.embeddings import vectors as embedding
from app.evaluations.embeddings.projection import project
from app.evaluations.embeddings.vectors import ALL_MEMBERS, Vectors
from tests.app.inference.test_explaining import untrained
from tests.support import learning
from tests.support.data import linear_model

PLANTED = {5, 40, 77, 102}
ADAM = {"type": "Adam", "lr": 0.02}


def table(name, rows=120, planted=PLANTED, seed=0):
    """Three clusters, in which the planted rows have the next one's label."""
    places = 8 * np.eye(3)[np.arange(rows) % 3] + np.random.default_rng(seed).normal(size=(rows, 3))
    lines = (
        f"{'abc'[(n + (n in planted)) % 3]},{x:.3f},{y:.3f},{z:.3f}\n" for n, (x, y, z) in enumerate(places)
    )
    return name, ("kind,x,y,z\n" + "".join(lines)).encode()


def evaluation_of(api, job, dataset, **body):
    evaluation = api.evaluated(api.queue_evaluation(job["best_checkpoint_id"], dataset, **body))
    return f"/evaluations/{evaluation['id']}"


def test_an_out_of_fold_map_finds_planted_wrong_labels(api, noisy):
    dataset = api.dataset(table("planted.csv"))
    path = evaluation_of(api, api.train(noisy, dataset, "kind", epochs=10, folds=3, optimizer=ADAM), dataset)
    points = api.get(f"{path}/map")["points"]
    assert sorted(each["row"] for each in points) == list(range(120))
    assert {each["row"] for each in points if each["agreement"] < 0.3} == PLANTED
    assert {each["row"] for each in points if each["wrong"]} == PLANTED
    # The members' spaces are aligned, so each cluster is in one place.
    places, clusters = (
        np.array([[each["x"], each["y"]] for each in points]),
        [each["row"] % 3 for each in points],
    )
    assert KNeighborsClassifier(30).fit(places, clusters).score(places, clusters) == 1
    found = api.get(f"{path}/rows/40/neighbours", limit=100)
    assert len(found["items"]) == 80
    assert 40 not in [each["row"] for each in found["items"]]
    assert [each["actual"] for each in found["items"][:5]] == ["b"] * 5


def test_neighbours_are_the_nearest_embeddings_until_the_training_data_is_gone(api, noisy):
    name, text = table("training.csv", 30, ())
    training, new = api.dataset((name, text)), api.dataset(table("new.csv", 12, (), seed=1))
    job = api.train(noisy, training, "x", {"validation": 0}, epochs=2, optimizer=ADAM)
    embed = f"/checkpoints/{job['best_checkpoint_id']}/embed"
    vectors = np.array(api.request("POST", embed, 200, files={"file": (name, text)})["embeddings"])
    distances = np.linalg.norm(vectors - vectors[7], axis=1)
    path = evaluation_of(api, job, training, split="train")
    found = api.get(f"{path}/rows/7/neighbours", limit=4)["items"]
    api.delete(path)
    assert [each["row"] for each in found] == np.argsort(distances)[1:5].tolist()
    assert [each["distance"] for each in found] == pytest.approx(np.sort(distances)[1:5], abs=1e-4)
    assert [each["actual"] for each in found] == [[pytest.approx(each["cells"]["x"])] for each in found]
    path = evaluation_of(api, job, new)
    assert api.get(f"{path}/rows/7/neighbours")["dataset_id"] == training["id"]
    assert "not among" in api.refusal("GET", f"{path}/rows/12/neighbours", status=404)
    api.patch(f"/checkpoints/{job['best_checkpoint_id']}", {"name": "kept-for-its-map"})
    api.delete(f"/jobs/{job['id']}")
    api.delete(f"/datasets/{training['id']}")
    assert "has been deleted" in api.refusal("GET", f"{path}/rows/7/neighbours", status=409)
    drawn = api.get(f"{path}/map")
    api.delete(f"/checkpoints/{job['best_checkpoint_id']}")
    assert (len(drawn["points"]), api.get(f"{path}/map")) == (12, drawn)


@pytest.mark.parametrize(
    ("bound", "value", "count"), [("MAX_SECONDS", 1e9, 900), ("MAX_SECONDS", 0, 256), ("MAX_VALUES", 10, 10)]
)
def test_embedding_stops_at_its_bounds(bound, value, count, monkeypatch):
    dataset = learning.table(x=np.linspace(0, 1, 900).tolist(), kind=["a", "b"] * 450)
    model = untrained(linear_model(), dataset, target="kind").model
    preprocessing, samples = model.preprocessing(None), learning.everything(dataset)
    monkeypatch.setattr(embedding, bound, value)
    found = embedding.embed_first(model, "x", samples, preprocessing.examples)
    assert found.values[:, 0].tolist() == preprocessing.encode(samples)["x"][:count].tolist()


@pytest.mark.parametrize(
    "values", [np.ones((1, 4)), np.ones((20, 4)), np.eye(3), np.arange(20.0).reshape(20, 1)]
)
def test_few_alike_or_narrow_embeddings_still_get_points(values):
    points = project(Vectors(values[:, np.newaxis], np.full(len(values), ALL_MEMBERS)))
    assert points.shape == (len(values), 2)
    assert 0 <= points.min() <= points.max() <= 1 + 1e-6
